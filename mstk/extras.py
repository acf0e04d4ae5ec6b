"""The optional dependencies."""

import importlib.util

from mstk.errors import InputError

_EXTRAS = {
    "SimpleITK": "itk",
    "tensorboard": "tensorboard",
    "tiffslide": "slides",
    "xgboost": "risk",
    **dict.fromkeys(("cryptography", "dask_jobqueue", "distributed"), "cluster"),
    **dict.fromkeys(("onnxruntime", "onnxscript"), "export"),
}


def require_extra(module: str, needed_by: str) -> None:
    """Refuse to go on without `module`, and name the extra that brings it."""
    if importlib.util.find_spec(module) is None:
        extra = _EXTRAS[module]
        raise InputError(
            f"{needed_by} needs the package {module}. Install mstk again with its extra "
            f"'{extra}': in a clone, pip install \".[{extra}]\""
        )
