#!/usr/bin/env bash
# Installs mstk, then takes synthetic scans from training to a report.
# Usage: bash bash/demo.sh [--out DIR]    (default: ./demo)
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras base
exec "$python" -m mstk demo --out demo "$@"
