"""Lesions as connected components, and how two sets of them overlap."""
