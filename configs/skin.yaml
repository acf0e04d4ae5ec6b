# One lesion on each dermoscopy photograph, with the Improved U-Net.
network:
  name: improved-unet
  spatial_dims: 2
  norm: batch  # The paper's instance norm scored the same, and takes longer.
  dropout: 0.2

preprocessing:
  orientation: null
  size: 128
  normalisation: fixed
  means: auto
  deviations: auto
  smoothing_mm: 0
  depth: false
  mirror_axes: [0, 1]

patches:
  per_scan: 3
  batch_size: 16

contrast:
  used: false

augmentation:
  basic_share: 1
  affine_share: 0
  intensity_probability: 0.5
  intensity_shift: 0.4
  intensity_scale: 0.3
  bias_field: 0
  noise: 0
  turn_probability: 0.75

slices:
  used: true
  angles: [-30, 30]
  crop_area: [0.4, 1.2]
  crop_ratio: [1, 1.33]
  outside: reflect
  tone_slope: 1.5

loss:
  focal_weight: 1
  miss_weight: 0.5
  dice_per_patch: true
  dice_smoothing: 1

optimiser:
  learning_rate: 3.0e-3
  kernel_rate: 1.0e-2
  kernel_decay: 0.1
  output_bias: -1

schedule:
  epochs: 12

validation:
  best_by: dsc
  subject_share: 0.1
  test_share: 0.1

inference:
  window: auto
  flips: true
  weights: best

mask:
  min_size: 0
  largest_region: true
