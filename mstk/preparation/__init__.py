"""Brings a scan to a network's grid and intensities, without torch."""
