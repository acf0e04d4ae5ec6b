# Lung nodules in chest CT. docs/methods.md explains the choices, and docs/accuracy.md has scores.
members: 4

network:
  name: dynunet

preprocessing:
  lungs: true
  spacing_mm: [2, 2, 2]
  normalisation: fixed
  limits: [-1000, 400]
  means: [-960.8]  # (HU + 1000) / 1400 − 0.028
  deviations: [1400]
  smoothing_mm: 0
  mirror_axes: [0, 1, 2]

patches:
  size: 40
  lesion_share: 0.1
  size_power: 0
  per_scan: 800
  batch_size: 4

contrast:
  used: false
  mimic_share: 0.4

implants:
  probability: 0.7

augmentation:
  basic_share: 0.5
  affine_share: 0.5
  intensity_probability: 0.5
  intensity_shift: 0.02
  intensity_scale: 0.02
  bias_field: 0
  noise: 0.02
  turn_probability: 0.5
  rotation_degrees: 30

validation:
  whole: false

inference:
  window: auto
  largest_window: 256

mask:
  min_size: 14  # a sphere of 3 mm, the smallest nodule that LUNA16 counts
  connectivity: 26
