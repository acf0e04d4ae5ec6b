"""Results folders: making, writing and reading them."""
