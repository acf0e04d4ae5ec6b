# The default recipe with MONAI's residual U-Net.
network:
  name: resunet
