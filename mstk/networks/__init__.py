"""The networks, their weights, and their tuned forms."""
