"""The `mstk lung` jobs that need no network."""
