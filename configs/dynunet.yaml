# The default recipe with MONAI's DynUNet, the network of nnU-Net.
network:
  name: dynunet
