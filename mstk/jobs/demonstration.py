"""`mstk demo`."""

import logging
from pathlib import Path

from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import TABLE_FILE
from mstk.config.model import LabelClass
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.config.run import Run
from mstk.files import PathLike
from mstk.images.nifti import write_nifti
from mstk.images.phantom import make_phantom
from mstk.jobs.common.outputs import holds_run
from mstk.jobs.explaining.explanation import explain
from mstk.jobs.explaining.feature_extraction import features
from mstk.jobs.models.prediction import predict
from mstk.jobs.reporting.command import report
from mstk.jobs.scoring.evaluation import Evaluation, evaluate
from mstk.jobs.training.command import train
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

_SPLITS = ("train",) * 6 + ("val",) + ("test",) * 6
_MEMBERS, _STEPS, _SEEDS = 4, 200, 2
_FOLDERS = ("data", "model", "results", "evaluation", "explanation", "report")
_RUN = Run(
    kind="demo",
    mask=DEFAULT_MASK_RULE,
    classes=(LabelClass.numbered(1),),
    conventions={"data": "synthetic"},
)


@sole_writer()
def demo(out: PathLike, *, device: str = "auto", progress: Progress = no_progress) -> Evaluation:
    """Make synthetic scans, train a small ensemble, and take the test scans through every stage.

    `out` gets the folders data, model, results, evaluation, explanation and report.
    """
    folder = Path(out)
    data, model, results, scores, why, pages = (folder / name for name in _FOLDERS)
    check_output(folder, [Run.FILE, *_FOLDERS], ours=holds_run(folder, "demo"))

    from mstk.networks.backend import Backend

    Backend.choose(device)  # Refuses a wrong device before anything is written.
    logger.info("The demo's scans are synthetic. Its scores say nothing about real patients.")
    _RUN.save(folder)
    synthetic_cases(data, progress=progress)
    train(data, out=model, members=_MEMBERS, steps=_STEPS, device=device, progress=progress)
    predict(model, data, out=results, split="test", device=device, progress=progress)
    evaluation = evaluate(results, out=scores, progress=progress)
    features(results, out=why, progress=progress)
    explain(why, out=why, seeds=_SEEDS, progress=progress)
    report(results, out=pages, evaluation=scores, explanation=why, progress=progress)
    return evaluation


@sole_writer()
def synthetic_cases(out: PathLike, *, progress: Progress = no_progress) -> Path:
    """Write the demo's 13 scans with their masks, and return the path of their case table."""
    folder, names = Path(out), [f"synthetic-{number + 1:02}" for number in range(len(_SPLITS))]
    check_output(folder, [Run.FILE, TABLE_FILE, *names], ours=holds_run(folder, "demo"))
    _RUN.save(folder)
    rows: list[Row] = []
    for number, (name, split) in enumerate(zip(names, _SPLITS, strict=True), start=1):
        phantom = make_phantom(seed=number)
        volumes = {column: getattr(phantom, column) for column in ("flair", "t1", "label")}
        with staged(folder / name) as scratch:
            for column, volume in volumes.items():
                write_nifti(scratch / f"{column}.nii.gz", volume, phantom.grid)
        rows.append({"id": name, "split": split, **{c: f"{name}/{c}.nii.gz" for c in volumes}})
        progress("Making synthetic scans", number, len(_SPLITS))
    write_sheet(folder / TABLE_FILE, list(rows[0]), rows)
    return folder / TABLE_FILE
