"""The report, and the job that applies its decisions."""
