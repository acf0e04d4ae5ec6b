"""Patches and augmentation for training, and the stain transforms."""
