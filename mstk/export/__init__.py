"""A model in forms that other people's deployments run."""
