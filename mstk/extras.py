"""The optional dependencies."""

import importlib.util
import sys

from mstk.errors import InputError

# Elsewhere, `xgboost` would bring large GPU libraries.
_PACKAGES = {} if sys.platform == "darwin" else {"xgboost": "xgboost-cpu"}


def require_extra(module: str, needed_by: str) -> None:
    """Refuse to go on without `module`."""
    if importlib.util.find_spec(module) is None:
        package = _PACKAGES.get(module, module)
        raise InputError(f"{needed_by} needs {module}. Install it: pip install {package}")
