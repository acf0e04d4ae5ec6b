"""What happens to a scan before a network sees it."""
