# The plain baseline of docs/accuracy.md: the published network on small patches, with nothing
# planned. The training and prediction suites time it too, since MONAI has all its parts.
base: cortical
members: 1

patches:
  size: 48
  block: 48
  per_scan: 128

augmentation:
  basic_share: 0.8
  intensity_probability: 0.8
  turn_probability: 0.0

loss:
  focal_weight: 1.0
  dice_weight: 1.0

optimiser:
  learning_rate: 3.0e-3
  weight_decay: 0.0
  output_bias: -4.0

schedule:
  epochs: 40
  warmup_steps: 50
  plateau_epochs: 4
  min_learning_rate: 1.0e-5
  stop_epochs: 20
  min_gain: 1.0e-4

validation:
  ndsc_r: 0.02

mask:
  threshold: 0.5
