"""What `mstk train` does about the options that it is not given."""

import os
import time
from importlib.util import find_spec
from pathlib import Path

from mstk.cases.channels import find_channels, holds_pictures
from mstk.cases.lists import is_list
from mstk.cases.marks import is_marks
from mstk.cases.table import CaseTable
from mstk.config import parameters
from mstk.config.loading import DEFAULT_RECIPE, is_parameters
from mstk.config.planning import RECIPE_FILE
from mstk.errors import InputError
from mstk.extras import require_extra
from mstk.files import PathLike
from mstk.jobs.training.fine_tuning import Parent

_PHOTOGRAPH_RECIPE, _NODULE_RECIPE, _RUNS = "skin", "nodules", "runs"


def usual_recipe(table: CaseTable, parent: Parent | None) -> PathLike:
    """A 2D or lung parent's own, or one for photographs, nodules or a list; else the default."""
    if (
        parent
        and (parent.model.network.spatial_dims == 2 or parent.model.preprocessing.lungs)
        and (parent.folder / RECIPE_FILE).is_file()
    ):
        return parent.folder / RECIPE_FILE
    if any(holds_pictures(table, name) for name in find_channels(table, by_name=True)):
        return _PHOTOGRAPH_RECIPE
    if any(is_marks(case.path("label")) for case in table.cases if case.has("label")):
        return _NODULE_RECIPE
    beside = table.source.parent / parameters.FILE
    return beside if is_list(table.source) and beside.is_file() else DEFAULT_RECIPE


def output_folder(out: PathLike | None, config: PathLike) -> Path:
    """A run from a parameters.json goes to a new folder in `runs`, as its users know it."""
    if out is not None:
        return Path(out)
    if not is_parameters(config):
        raise InputError("--out is missing. Give a folder for the model.")
    return Path(_RUNS, f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}")


def uses_tensorboard(asked: bool | None, config: PathLike) -> bool:
    """A run from a parameters.json logs unasked, if it can."""
    if asked is None:
        return is_parameters(config) and find_spec("tensorboard") is not None
    if asked:
        require_extra("tensorboard", "--tensorboard")
    return asked
