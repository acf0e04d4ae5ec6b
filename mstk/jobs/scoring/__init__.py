"""Jobs that score predictions against the truth."""
