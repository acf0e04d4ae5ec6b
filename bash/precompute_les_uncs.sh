#!/usr/bin/env bash
# Measures lesion uncertainty from stored members.
# Usage: bash bash/precompute_les_uncs.sh CASES --out DIR [options of mstk uncertainty]
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras base
exec "$python" -m mstk uncertainty "$@"
