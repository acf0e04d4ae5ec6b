"""The `mstk stains` jobs."""
