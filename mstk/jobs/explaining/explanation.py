"""`mstk explain`."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mstk.cases.feature_table import FeatureTable, column_name
from mstk.config.explanation import ExplanationRun
from mstk.errors import InputError
from mstk.explain.quality import LEAST_R2, Quality
from mstk.files import PathLike, as_paths, fingerprint
from mstk.jobs.common import options
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

_MOST_SEEDS = 1000


@dataclass(frozen=True)
class Explanation:
    """The rows of quality.csv by feature set, and the traits that raise the `target` most.

    There are no `findings` if the R² is too low for them to mean anything.
    """

    folder: Path
    target: str
    quality: Mapping[str, Quality]
    findings: tuple[str, ...]


@sole_writer()
def explain(
    features: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    target: str = "ddu",
    exclude: str | Sequence[str] = (),
    label_class: str | None = None,
    seeds: int = 10,
    figures: bool = True,
    progress: Progress = no_progress,
) -> Explanation:
    """Regress a lesion measure on the lesions' features, and write an explanation folder.

    `features` is one or more tables, or folders from `features`. `exclude` lists columns that are
    no features, with `*` for any text. `label_class` chooses the lesions of one class.
    """
    from mstk.explain.columns import NO_IOU, ONLY_IOU, Selection  # scikit-learn is slow to import
    from mstk.explain.reading import Reading
    from mstk.explain.study import Study
    from mstk.jobs.explaining.explanation_files import FILES, ExplanationFiles

    if not 1 <= seeds <= _MOST_SEEDS:
        raise InputError(f"--seeds is {seeds}. Give 1 to {_MOST_SEEDS}.")
    table = FeatureTable.read(as_paths(features))
    target, folder = column_name(target), Path(out)
    excluded = tuple(map(column_name, options.names(exclude)))
    ours = ExplanationRun.find(folder) is not None
    check_output(folder, [ExplanationRun.FILE, *FILES], ours=ours, inputs=table.sources)
    selection = Selection.of(table, target, excluded, label_class)

    done, total = itertools.count(), len(selection.sets) * (seeds + 1)

    def advance() -> None:
        progress("Cross-validating", next(done), total)

    advance()
    readings = {
        name: Reading(Study.run(each.problem, each.tested, seeds, advance), each.names)
        for name, each in selection.sets.items()
    }
    quality = {name: reading.study.quality for name, reading in readings.items()}
    main = NO_IOU if NO_IOU in readings else ONLY_IOU
    files = ExplanationFiles(table, selection, readings, target)
    run = ExplanationRun(
        target=target,
        label_class=label_class,
        excluded=excluded,
        seeds=seeds,
        features_fingerprint=fingerprint(table.sources),
        reasons_from=main,
        are_meaningful=quality[main].is_meaningful,
    )
    with staged(folder) as scratch:
        files.write_tables(scratch, main)
        if figures:
            files.draw_figures(scratch)
        run.save(scratch)
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
    _warn(quality, readings[main].coefficients["near_duplicate_of"].tolist())
    findings = readings[main].findings() if run.are_meaningful else ()
    return Explanation(folder, target, quality, findings)


def _warn(quality: Mapping[str, Quality], leaders: Sequence[str]) -> None:
    for name, scores in quality.items():
        if not scores.is_meaningful:
            logger.warning(
                "%s: the cross-validated R² is %.2f, which is too low (under %g) for its "
                "coefficients or reasons to mean anything.",
                *(name, scores.cv_r2, LEAST_R2),
            )
    if count := sum(map(bool, leaders)):
        logger.info(
            "%d selected feature(s) are near-duplicates of a stronger one, and share its effect. "
            "See 'near_duplicate_of' and 'group_coefficient' in coefficients.csv.",
            count,
        )
