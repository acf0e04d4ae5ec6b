"""What the jobs share: running a cohort, finished cases, options and output folders."""
