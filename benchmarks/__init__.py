"""Times mstk beside its baselines. Run `bash bash/benchmark.sh --help`."""
