# Grey and white matter, or other classes, on axial slices of spinal cord MRI.
network:
  spatial_dims: 2

preprocessing:
  spacing_mm: [0.3, 0.3]
  normalisation: percentiles
  smoothing_mm: 0
  depth: false
  least_labelled: 0.1

patches:
  size: 96
  block: 128
  lesion_share: 0.7
  size_power: 1
  per_scan: 800
  batch_size: 16

contrast:
  used: false

augmentation:
  basic_share: 1
  affine_share: 0
  intensity_probability: 1
  intensity_shift: 0.1
  intensity_scale: 0.35
  bias_field: 0.1
  noise: 0.1

slices:
  used: true
  angles: [-20, 20]
  crop_area: [0.65, 1.5]
  crop_ratio: [1, 1.3]
  elastic_probability: 0.5
  elastic_gain: [30, 100]
  elastic_sigma: [8, 12]
  tone_slope: 3
  foreground_factor: 1.9
  blur: 1.5

loss:
  focal_weight: 2
  miss_weight: 0.5

optimiser:
  output_bias: -3

validation:
  best_by: dsc
  whole: false

inference:
  window: auto
  largest_window: 768
