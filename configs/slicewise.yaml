# The slice-wise method of Paugam et al. 2019, as in its template. A parameters.json changes this.
members: 1

network:
  name: smallunet
  spatial_dims: 2
  dropout: 0.3

preprocessing:
  orientation: LPS  # which the Spinal Cord Toolbox calls RAI
  spacing_mm: [0.15, 0.15]
  means: auto
  deviations: auto
  smoothing_mm: 0
  depth: false

patches:
  size: [160, 160]
  block: 1  # A patch is centred on its voxel.
  lesion_share: 0.7
  size_power: 1
  per_scan: auto
  batch_size: 11

contrast:
  used: false

augmentation:
  basic_share: 0
  affine_share: 0
  bias_field: 0
  noise: 0

slices:
  used: true
  angles: [-20, 20]
  crop_area: [0.5, 1]
  crop_ratio: [0.75, 1.25]
  elastic_probability: 0.3
  elastic_gain: [8, 17]
  elastic_sigma: [3, 4.5]
  channel_shift: 0.2

loss:
  focal_weight: 0
  dice_weight: 1
  miss_weight: 0.5
  dice_smoothing: 0.001
  dice_squared: true

optimiser:
  learning_rate: 1.0e-3
  kernel_rate: null
  output_bias: 0

schedule:
  decay: constant
  epochs: 10000
  warmup_steps: 0
  stop_epochs: null

validation:
  best_by: loss
  whole: false

inference:
  window: auto
  largest_window: 768
  weights: best

mask:
  threshold: 0.5
  min_size: 0
