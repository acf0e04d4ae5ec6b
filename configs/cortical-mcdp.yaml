# The MC dropout variant of `cortical`: one network, sampled ten times.
base: cortical
members: 1

network:
  dropout: 0.1

inference:
  samples: 10
