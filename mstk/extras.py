"""The optional dependencies."""

import importlib.util

from mstk.errors import InputError


def require_extra(module: str, needed_by: str) -> None:
    """Refuse to go on without `module`, which is also its name on PyPI."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{needed_by} needs {module}. Install it: pip install {module}")
