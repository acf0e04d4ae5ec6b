# The default recipe, for a few scans and minutes on a CPU. Every other recipe starts from it.
# `mstk train` plans the keys that are auto. docs/reference/recipes.md explains each key, and
# docs/accuracy.md what each part is worth.
members: 5
seed: 0

network:
  name: lean
  spatial_dims: 3
  widths: auto
  strides: auto
  norm: auto
  norm_momentum: auto
  residual_units: auto
  dropout: 0.0

preprocessing:
  orientation: RAS
  spacing_mm: auto
  size: null
  normalisation: auto
  means: null
  deviations: null
  limits: null
  lungs: false
  smoothing_mm: auto
  depth: auto
  mirror_axes: [0]  # left and right; a head's front and top are not its back and bottom
  least_labelled: 0

patches:
  size: auto
  block: null
  mosaic: false
  lesion_share: 0.4
  size_power: 0.3
  per_scan: 192
  batch_size: auto

contrast:
  used: auto
  mimic_share: 0.3
  paste_probability: 0.7
  most_pasted: 6
  lesion_range: 3.25
  tissue_factors: [0.7, 1.8]

implants:
  probability: 0
  most: 3
  diameters_mm: [4, 30]

augmentation:
  basic_share: 0.75
  affine_share: 0.25
  intensity_probability: auto
  intensity_shift: 0.05
  intensity_scale: 0.08
  bias_field: auto
  noise: auto
  flip_probability: 0.5
  turn_probability: 0.0
  rotation_degrees: 15
  zoom: 0.25

slices:
  used: false
  angles: [0, 0]
  crop_area: [1, 1]
  crop_ratio: [1, 1]
  elastic_probability: 0
  elastic_gain: [8, 17]
  elastic_sigma: [3, 4.5]
  outside: zero
  channel_shift: 0
  tone_slope: 1
  foreground_factor: 1
  blur: 0

stains:
  colours: null
  probability: 0.8
  offsets: [-0.03, 0.03]
  factors: [0.7, 1.4]
  threshold: 0.03
  ramp: 1

loss:
  focal_weight: 20.0
  focal_gamma: 0.0  # plain cross-entropy
  dice_weight: 1.0
  miss_weight: 0.6
  dice_smoothing: 2.0e-5
  dice_squared: false
  dice_per_patch: false

optimiser:
  name: adam
  momentum: 0.9
  number_type: auto
  learning_rate: 1.0e-2
  kernel_rate: 2.0e-2
  kernel_decay: 0.2
  fine_tuning_factor: 0.3
  weight_decay: 0.0
  output_bias: -5.0

schedule:
  decay: linear
  epochs: 6
  warmup_steps: 15
  # The rest is for other decays.
  poly_power: 0.9
  plateau_epochs: 4
  plateau_factor: 0.5
  min_learning_rate: 1.0e-5
  stop_epochs: 20
  min_gain: 1.0e-4

validation:
  best_by: ndsc
  whole: true
  ndsc_r: 0.02  # a smaller r favours weights that draw large lesions too small
  subject_share: 0.2
  test_share: 0
  min_subjects: 5
  tuned: auto

inference:
  window: 96
  largest_window: 192
  samples: 1
  flips: false
  weights: auto

mask:
  threshold: auto
  min_size: auto
  size_unit: mm3
  connectivity: 18
  largest_region: false
