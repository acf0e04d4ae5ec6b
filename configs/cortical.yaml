# The deep ensemble for cortical lesions of Molchanova et al. 2024 (arXiv:2407.05761).
# It was made for one skull-stripped MP2RAGE channel, and its full length needs a GPU.
members: 10

network:
  name: unet
  spatial_dims: 3
  widths: [32, 64, 128, 256]
  strides: [2, 2, 2]
  norm: batch
  norm_momentum: 0.1
  residual_units: 0
  dropout: 0.0

preprocessing:
  spacing_mm: null
  normalisation: zscore
  smoothing_mm: 0
  depth: false
  mirror_axes: [0, 1, 2]

patches:
  size: 96
  block: 128
  lesion_share: 0.8
  size_power: 1
  per_scan: 32
  batch_size: 8

contrast:
  used: false

augmentation:
  basic_share: 0.4
  affine_share: 0.1
  intensity_probability: 0.3
  intensity_shift: 0.1
  intensity_scale: 0.1
  bias_field: 0.0
  noise: 0.0
  flip_probability: 0.5
  turn_probability: 0.5
  rotation_degrees: 9
  zoom: 0.1

loss:
  focal_weight: 2.0e+5  # keeps the coupled weight decay from swamping the gradient
  focal_gamma: 2.0
  dice_weight: 0.0
  miss_weight: 0.5

optimiser:
  learning_rate: 1.0e-2
  kernel_rate: null
  weight_decay: 0.01
  output_bias: 0.0

schedule:
  decay: plateau
  epochs: 400
  warmup_steps: 400
  plateau_epochs: 10
  plateau_factor: 0.5
  min_learning_rate: 1.0e-7
  stop_epochs: 100
  min_gain: 1.0e-10

validation:
  ndsc_r: 2.0e-5
  tuned: []

inference:
  window: 96
  largest_window: 192  # null, or `predict --window 96`, gives the paper's fixed windows
  samples: 1
  weights: best

mask:
  threshold: 0.55
  min_size: 3
  size_unit: voxels
  connectivity: 18
