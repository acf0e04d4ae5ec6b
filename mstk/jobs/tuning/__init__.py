"""Fits a model's thresholds and calibration on held-out scans."""
