"""`mstk lung froc`."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mstk.cases.luna import EXCLUDED_FILE, SCANS_FILE
from mstk.cases.marks import DIAMETER, NO_MARKS, PROBABILITY, read_marks, read_scan_ids
from mstk.cases.sheets import write_sheet
from mstk.cases.table import TABLE_FILE, CaseTable
from mstk.config.lung import FrocRun
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.jobs.results.lesion_rows import DETECTIONS_FILE, as_rows
from mstk.lung.froc import RATES, Froc, Judged
from mstk.metrics.summary import Bootstrap, Summary
from mstk.writing import check_output, sole_writer

logger = logging.getLogger(__name__)

_SCORES_FILE, _CURVE_FILE, _FIGURE_FILE = "froc.csv", "froc_curve.csv", "froc.png"
_DRAWN_RATES = 2 ** np.linspace(-3, 3, 97)


@dataclass(frozen=True)
class FrocResult:
    """The `sensitivities` by false positives per scan, their mean as the `score`, and `counts`."""

    folder: Path
    score: Summary
    sensitivities: Mapping[float, Summary]
    counts: FrocRun


@sole_writer()
def lung_froc(
    detections: PathLike,
    *,
    annotations: PathLike,
    out: PathLike,
    excluded: PathLike | None = None,
    scans: PathLike | None = None,
) -> FrocResult:
    """Score a CSV file of `detections`, or the folder of `lung_detect`, as LUNA16 does.

    `scans` lists the ids that count. By default they are those of the cases.csv or seriesuids.csv
    beside the detections. `excluded` is by default the annotations_excluded.csv beside the
    `annotations`.
    """
    source, folder, truth = Path(detections), Path(out), Path(annotations)
    source = source / DETECTIONS_FILE if source.is_dir() else source
    found, nodules = read_marks(source, PROBABILITY), read_marks(truth, DIAMETER)
    ignored = Path(excluded or truth.with_name(EXCLUDED_FILE))
    findings = read_marks(ignored, DIAMETER) if excluded or ignored.is_file() else {}
    listing, subjects = _scans(source, scans)
    if unlisted := [name for name in found if name not in subjects]:
        logger.warning("Left out, since %s does not list them: %s.", listing, some_of(unlisted))
    names = [FrocRun.FILE, _SCORES_FILE, _CURVE_FILE, _FIGURE_FILE]
    inputs = [source, truth, ignored, listing]
    check_output(folder, names, ours=FrocRun.find(folder) is not None, inputs=inputs)
    judged = [
        Judged.of(*(marks.get(name, NO_MARKS) for marks in (found, nodules, findings)))
        for name in subjects
    ]
    counts = _counts(judged)
    if not counts.nodules:
        raise InputError(
            f"{truth} has no nodule in any scan of {listing}. Check that both use the same ids."
        )
    if findings and not excluded:
        logger.info("Detections on the findings of %s are ignored.", ignored)

    froc, rates = Froc(judged), np.append(RATES, _DRAWN_RATES)
    estimates = Bootstrap(list(subjects.values())).estimates(
        lambda weights: np.append(s := froc.sensitivities(weights, rates), s[: len(RATES)].mean())
    )
    *curve, score = (each.summary() for each in estimates)
    result = FrocResult(folder, score, dict(zip(RATES, curve, strict=False)), counts)
    counts.save(folder)
    rows = [
        {"metric": f"sensitivity_at_{r:g}", **asdict(s)} for r, s in result.sensitivities.items()
    ]
    write_sheet(folder / _SCORES_FILE, list(rows[0]), [*rows, {"metric": "score", **asdict(score)}])
    false, sensitivity = froc.curve(np.ones(len(judged)))
    points = {"fp_per_scan": false, "sensitivity": sensitivity, "threshold": froc.thresholds}
    write_sheet(folder / _CURVE_FILE, list(points), as_rows(points))

    from mstk.report.lung import draw_froc  # Matplotlib is slow to import.

    draw_froc(folder / _FIGURE_FILE, _DRAWN_RATES, curve[len(RATES) :], score)
    return result


def _scans(detections: Path, given: PathLike | None) -> tuple[Path, dict[str, str]]:
    """The file that lists the scans, and each one's subject."""
    own = [TABLE_FILE] * (detections.name == DETECTIONS_FILE)
    beside = filter(Path.is_file, map(detections.with_name, [*own, SCANS_FILE]))
    if (path := Path(given) if given else next(beside, None)) is None:
        raise InputError(
            f"{detections} cannot tell which scans had no detection, and they count too. "
            "List all ids, one on each line, in a file for --scans."
        )
    if not (path.is_dir() or path.name == TABLE_FILE):
        return path, {name: name for name in read_scan_ids(path)}
    table = CaseTable.read(path)
    if undone := [case.id for case in table.cases if case.cells.get("status", "ok") != "ok"]:
        logger.warning("These failed, and count as having no detection: %s.", some_of(undone))
    return table.source, {case.id: case.subject for case in table.cases}


def _counts(scans: list[Judged]) -> FrocRun:
    nodules, found = sum(s.nodules for s in scans), sum(len(s.found) for s in scans)
    return FrocRun(
        scans=len(scans),
        nodules=nodules,
        detections=sum(s.detections for s in scans),
        true_positives=found,
        false_positives=sum(len(s.false) for s in scans),
        false_negatives=nodules - found,
        on_excluded=sum(s.on_excluded for s in scans),
        repeated_hits=sum(s.repeated_hits for s in scans),
    )
