"""Each lesion's shape, intensity and texture, as the IBSI defines them (arXiv:1612.07003)."""
