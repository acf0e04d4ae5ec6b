#!/usr/bin/env bash
# Trains an ensemble.
# Usage: bash bash/train.sh CASES --out MODEL [options of mstk train]
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras base
exec "$python" -m mstk train "$@"
