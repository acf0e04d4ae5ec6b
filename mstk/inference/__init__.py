"""Running trained networks over whole scans."""
