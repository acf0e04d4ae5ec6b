"""Case tables, and the images that their rows name."""
