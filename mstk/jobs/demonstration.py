"""`mstk demo`."""

import logging
from pathlib import Path

from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import TABLE_FILE
from mstk.config.model import LabelClass
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.config.run import Run
from mstk.files import PathLike, check_output, staged
from mstk.images.nifti import write_nifti
from mstk.images.phantom import make_phantom
from mstk.jobs.evaluation import Evaluation, evaluate
from mstk.jobs.outputs import holds_run
from mstk.jobs.prediction import predict
from mstk.jobs.training import train
from mstk.progress import Progress, no_progress

logger = logging.getLogger(__name__)

_SPLITS = ("train",) * 6 + ("val",) + ("test",) * 4
_MEMBERS, _STEPS = 4, 200


def demo(out: PathLike, *, device: str = "auto", progress: Progress = no_progress) -> Evaluation:
    """Make synthetic scans, train a small ensemble, and segment and score the test scans.

    `out` gets the folders data, model, results and evaluation.
    """
    folder = Path(out)
    data, model, results, scores = (folder / n for n in ("data", "model", "results", "evaluation"))
    names = [Run.FILE, data.name, model.name, results.name, scores.name]
    check_output(folder, names, ours=holds_run(folder, "demo"))

    from mstk.networks.backend import Backend

    Backend.choose(device)  # Refuses a wrong device before anything is written.
    logger.info("The demo's scans are synthetic. Its scores say nothing about real patients.")
    Run(
        kind="demo",
        mask=DEFAULT_MASK_RULE,
        classes=(LabelClass.numbered(1),),
        conventions={"data": "synthetic"},
    ).save(folder)
    _write_phantoms(data, progress)
    train(data, out=model, members=_MEMBERS, steps=_STEPS, device=device, progress=progress)
    predict(model, data, out=results, split="test", device=device, progress=progress)
    return evaluate(results, out=scores, progress=progress)


def _write_phantoms(folder: Path, progress: Progress) -> None:
    rows: list[Row] = []
    for number, split in enumerate(_SPLITS, start=1):
        name, phantom = f"synthetic-{number:02}", make_phantom(seed=number)
        volumes = {column: getattr(phantom, column) for column in ("flair", "t1", "label")}
        with staged(folder / name) as scratch:
            for column, volume in volumes.items():
                write_nifti(scratch / f"{column}.nii.gz", volume, phantom.grid)
        rows.append({"id": name, "split": split, **{c: f"{name}/{c}.nii.gz" for c in volumes}})
        progress("Making synthetic scans", number, len(_SPLITS))
    write_sheet(folder / TABLE_FILE, list(rows[0]), rows)
