# The default recipe: the published network on small patches, which learns in minutes on a CPU.
# Every other recipe starts from this one. docs/recipes.md explains each key.
members: 5
seed: 0

network:
  spatial_dims: 3
  widths: [32, 64, 128, 256]
  strides: [2, 2, 2]
  norm: batch
  residual_units: 0
  dropout: 0.0

preprocessing:
  orientation: RAS
  spacing_mm: null  # the median of the training scans
  percentiles: [1, 90]  # unlike z-scores, these barely move with atrophy or lesion load

patches:
  size: 48
  block: 64
  lesion_share: 0.8
  per_scan: 128
  batch_size: 8

augmentation:
  basic_share: 0.8
  affine_share: 0.1
  intensity_probability: 0.8
  intensity_shift: 0.1
  intensity_scale: 0.1
  flip_probability: 0.5
  turn_probability: 0.0
  rotation_degrees: 9
  zoom: 0.1

loss:
  focal_weight: 1.0
  focal_gamma: 2.0
  dice_weight: 1.0
  miss_weight: 0.75  # with plain Dice (0.5), lesions of unseen patients come out too small

optimiser:
  learning_rate: 3.0e-3
  weight_decay: 0.0
  output_bias: -4.0

schedule:
  epochs: 40
  warmup_steps: 50
  plateau_epochs: 4
  plateau_factor: 0.5
  min_learning_rate: 1.0e-5
  stop_epochs: 20
  min_gain: 1.0e-4

validation:
  ndsc_r: 0.02  # a smaller r keeps weights that draw large lesions too small
  subject_share: 0.2
  min_subjects: 5

inference:
  window: 96
  largest_window: 192
  samples: 1

mask:
  threshold: 0.5
  min_size: 3
  size_unit: mm3
  connectivity: 18
