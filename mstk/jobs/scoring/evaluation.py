"""`mstk evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mstk.allocator import reuse_freed_memory
from mstk.arrays.cohort import SIZE_EDGES_MM3, check_size_edges
from mstk.arrays.scores import ScoreRule
from mstk.cases.members import with_published_masks
from mstk.cases.sources import read_cases
from mstk.cases.table import TABLE_FILE
from mstk.config.run import Run
from mstk.files import PathLike
from mstk.jobs.common import options
from mstk.jobs.common.cohort import CohortResult
from mstk.jobs.common.example_panels import USUAL_COUNT, check_count, spread
from mstk.jobs.common.outputs import holds_run, start_run, write_cases
from mstk.jobs.scoring.cases import Scoring, cohort_of
from mstk.jobs.scoring.evaluation_files import FILES, EvaluationFiles
from mstk.jobs.scoring.groups import find_groups, group_columns
from mstk.metrics.summary import Summary
from mstk.progress import Progress, no_progress
from mstk.report.examples import EXAMPLES_FILE, draw_examples
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer


@dataclass(frozen=True)
class Evaluation(CohortResult):
    """Adds the rows of summary.csv and ranking.csv, by class name and then by metric."""

    summary: Mapping[str, Mapping[str, Summary]]
    ranking: Mapping[str, Mapping[str, Summary]]
    of_photographs: bool


@reuse_freed_memory()
@sole_writer()
def evaluate(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    by: str | Sequence[str] = (),
    threshold: float | None = None,
    min_size: int | None = None,
    connectivity: int | None = None,
    classes: str | Sequence[str | int] | None = None,
    ndsc_r: float = ScoreRule.ndsc_r,
    match_iou: float = ScoreRule.match_iou,
    tolerance_mm: float = ScoreRule.tolerance_mm,
    size_edges: str | Sequence[float] = SIZE_EDGES_MM3,
    figures: bool = True,
    examples: int | None = None,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score predictions and their uncertainty against the truth, and write an evaluation folder.

    A case needs a `prediction` mask, a `probability` map or `members`. One without a truth is
    skipped. `by` names columns whose groups get summaries of their own. `threshold` and `min_size`
    make masks where there are none. `classes` is as in `uncertainty`. `size_edges` are in mm³.
    `examples` is the number of cases to draw, from the worst to the best; for photographs, 3.
    """
    rule = ScoreRule(ndsc_r, match_iou, tolerance_mm)
    edges = options.numbers("--size-edges", size_edges)
    check_size_edges(edges)
    check_count(examples)
    table, folder = with_published_masks(read_cases(cases).select(split)), Path(out)
    with open_runner(workers, cluster) as runner:
        scoring = Scoring(
            table,
            rule,
            progress,
            runner,
            threshold=threshold,
            min_size=min_size,
            connectivity=connectivity,
            classes=classes,
        )
        columns = group_columns(table, scoring.cohort.cases, by)
        ours = holds_run(folder, "evaluation")
        check_output(folder, [Run.FILE, TABLE_FILE, *FILES], ours=ours, inputs=table.files())
        scoring.check()
        scored, run, failures = scoring.score(), scoring.run, scoring.cohort.failures
    cohorts = {each.name: cohort_of(list(scored.values()), n) for n, each in enumerate(run.classes)}
    start_run(folder, run, table, FILES)
    files = EvaluationFiles(folder, run, scored, cohorts)
    files.write_cases()
    files.write_statistics(find_groups(scoring.cohort.cases, columns), edges)
    files.write_curves(figures=figures)
    of_photographs = all(case.grid.is_photograph for case in scored.values())
    count = USUAL_COUNT * (of_photographs and figures) if examples is None else examples
    ranked = sorted(scored.values(), key=lambda case: case.dsc)
    if rows := [row for n in spread(len(ranked), count) if (row := scoring.panels(ranked[n]))]:
        draw_examples(folder / EXAMPLES_FILE, rows, [each.name for each in run.classes])
    write_cases(table, folder, [], {name: {} for name in scored}, failures)
    return Evaluation(
        folder,
        tuple(scored),
        failures,
        summary={name: cohort.summary() for name, cohort in cohorts.items()},
        ranking={name: cohort.pooled() for name, cohort in cohorts.items()},
        of_photographs=of_photographs,
    )
