# The default recipe with MONAI's SegResNet.
network:
  name: segresnet
