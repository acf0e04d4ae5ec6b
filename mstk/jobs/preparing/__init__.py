"""Jobs that check and align scans before training."""
