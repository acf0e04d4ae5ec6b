#!/usr/bin/env bash
# Installs mstk with its test tools, then runs the linters and the tests.
# Usage: [MSTK_DATA=DIR] bash bash/test.sh [options of pytest]
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install_extras all,dev
[[ -z ${MSTK_DATA:-} ]] || MSTK_DATA=$(cd "$MSTK_DATA" && pwd)
cd "$root"
"$python" -m ruff check .
"$python" -m ruff format --check .
"$python" -m mypy mstk
"$(dirname "$python")/lint-imports"
"$python" -m compileall -q mstk  # as pip would, for the many processes that tests start
# A process per core is faster than threads that wait for each other on networks this small.
OMP_NUM_THREADS=1 exec "$python" -m pytest --numprocesses logical --maxprocesses 4 --dist loadfile \
    --no-loadscope-reorder "$@"
