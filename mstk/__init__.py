"""Lesion segmentation with an uncertainty for every lesion. The commands are in `mstk.jobs`."""

__version__ = "0.1.0"
