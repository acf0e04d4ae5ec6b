#!/usr/bin/env bash
# Installs mstk, then trains, predicts and evaluates on synthetic scans.
# Usage: bash bash/demo.sh [--out DIR]    (default: ./demo)
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras base
exec "$python" -m mstk demo --out demo "$@"
