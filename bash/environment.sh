# Sourced by the other scripts. Sets $root to the checkout and $python to an interpreter with mstk.
# That is $MSTK_PYTHON if set. Otherwise it is the checkout's .venv, which is made on first use
# (from $PYTHON, or python3) and updated whenever the dependencies change.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=${MSTK_PYTHON:-$root/.venv/bin/python}

# install_extras NAME: makes sure that the environment holds mstk with that extra, or "base".
install_extras() {
    [[ -z ${MSTK_PYTHON:-} ]] || return 0
    local stamp=$root/.venv/installed-$1 wanted target=$root
    wanted=$(cat "$root/setup.cfg" "$root/constraints.txt" | cksum)$root
    [[ -x $python && -f $stamp && $(<"$stamp") == "$wanted" ]] && return 0
    if [[ ! -x $python ]]; then
        if ! "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "mstk needs Python 3.11 or newer. Name one, as in PYTHON=python3.12 bash $0" >&2
            exit 2
        fi
        "${PYTHON:-python3}" -m venv "$root/.venv"
    fi
    [[ $1 == base ]] || target="${root}[$1]"
    echo "Installing mstk and its dependencies into $root/.venv ..." >&2
    "$python" -m pip install --quiet --constraint "$root/constraints.txt" --editable "$target" >&2
    echo "$wanted" >"$stamp"
}
