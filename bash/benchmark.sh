#!/usr/bin/env bash
# Times mstk beside its peers, and prints the ratios.
# Usage: MSTK_DATA=DIR bash bash/benchmark.sh [--only SUITE] [--rounds N] [--work DIR]
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras all,dev
PYTHONPATH=$root exec "$python" -m benchmarks "$@"
