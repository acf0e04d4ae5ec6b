"""Uncertainty of an ensemble per voxel, per lesion and per patient."""
