"""The job that compares a subject's visits."""
