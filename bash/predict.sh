#!/usr/bin/env bash
# Segments scans and measures every lesion's uncertainty.
# Usage: bash bash/predict.sh MODEL CASES --out DIR [options of mstk predict]
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras base
exec "$python" -m mstk predict "$@"
