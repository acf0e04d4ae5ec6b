# `nodules` with the sliding-slab network of Stochniol and colleagues (2017), and its mosaics.
base: nodules
members: 1

network:
  name: slab

patches:
  size: [80, 80, 8]
  mosaic: true
  batch_size: 2

implants:
  probability: 1
  most: 12

augmentation:
  basic_share: 1
  affine_share: 0

optimiser:
  learning_rate: 1.0e-3
  kernel_rate: 1.0e-2
