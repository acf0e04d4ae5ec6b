"""Images on disk, and their geometry."""
