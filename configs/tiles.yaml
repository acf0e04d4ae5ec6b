# Structures on histology tiles, at their own resolution. Set stains.colours to the tiles' stains.
base: skin

network:
  name: lean
  dropout: 0

preprocessing:
  size: null
  spacing_mm: [1, 1]  # A pixel counts as 1 mm.

patches:
  size: 128
  per_scan: 16

augmentation:
  intensity_shift: 0.1
  intensity_scale: 0.1

slices:
  crop_area: [0.8, 1.25]
  crop_ratio: [1, 1.1]
  tone_slope: 1

stains:
  colours: he

loss:
  dice_per_patch: false

inference:
  largest_window: 768
  flips: false

mask:
  min_size: auto
  largest_region: false
