# The network and settings of a 2021 Keras program for ISIC 2018, at 256 pixels, for comparison.
base: skin
members: 1

network:
  name: improved-unet-original
  dropout: 0.3

preprocessing:
  size: 256
  means: [0]
  deviations: [255]

patches:
  per_scan: 1

augmentation:
  intensity_shift: 0.08
  intensity_scale: 0.1

loss:
  focal_weight: 0
  dice_squared: true

optimiser:
  learning_rate: 1.0e-3
  kernel_rate: null
  output_bias: 0

schedule:
  decay: constant
  epochs: 10
  warmup_steps: 0
  stop_epochs: 10

inference:
  flips: false

mask:
  threshold: 0.5
  largest_region: false
