"""What the commands print on stdout."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from mstk.jobs import Comparison, Evaluation, Explanation
    from mstk.metrics.summary import Summary
    from mstk.networks.summary import Layer

_DIGITS = {
    **dict.fromkeys(("dsc", "ndsc", "lesion_f1", "matched_f1"), 3),
    **dict.fromkeys(("lesion_precision", "lesion_recall"), 3),
    "hd95_mm": 1,
    "ece": 4,
    "pooled_auroc_p_false": 3,
    "pooled_auroc_ddu": 3,
    "pooled_auroc_size": 3,
}
"""The main scores, and the decimals with which each is shown."""
_OF_PHOTOGRAPHS = dict.fromkeys(("dsc", "iou", "thresholded_iou", "precision", "recall"), 3)


def show_lines(lines: Mapping[str, str]) -> None:
    """Print headings and their texts in two columns."""
    width = max(map(len, lines)) + 2
    for heading, text in lines.items():
        # A heading with a colon is part of a line that other programs look for.
        typer.echo(f"{heading} {text}" if heading.endswith(":") else f"{heading:{width}}{text}")


def show_scores(scores: Mapping[str, "Summary"], digits: int) -> None:
    """Print the scores that are defined, with their intervals."""
    show_lines(
        {
            f"  {name}": f"{each.mean:.{digits}f}{_interval(each.ci_low, each.ci_high, digits)}"
            for name, each in scores.items()
            if not math.isnan(each.mean)
        }
    )


def show_layers(layers: Sequence["Layer"]) -> None:
    """Print a network's layers, and its parameters in all."""
    rows = [("Layer", "Kind", "Output", "Parameters")]
    rows += [(n.name, n.kind, "×".join(map(str, n.shape)), f"{n.parameters:,}") for n in layers]
    rows += [("Total", "", "", f"{sum(layer.parameters for layer in layers):,}")]
    first, second, third, last = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, kind, shape, count in rows:
        typer.echo(f"{name:{first}}  {kind:{second}}  {shape:{third}}  {count:>{last}}")


def show_summary(evaluation: "Evaluation") -> None:
    """Print the main scores."""
    for name, means in evaluation.summary.items():
        scores, lines = {**means, **evaluation.ranking[name]}, {}
        for score, digits in (_OF_PHOTOGRAPHS if evaluation.of_photographs else _DIGITS).items():
            if (found := scores.get(score)) and not math.isnan(found.mean):
                interval = _interval(found.ci_low, found.ci_high, digits)
                lines[f"  {score}"] = f"{found.mean:.{digits}f}{interval}"
        typer.echo(f"Mean of {len(evaluation.done)} scan(s){_of_class(name, evaluation.summary)}:")
        show_lines(lines)
    typer.echo(f"All scores are in {evaluation.folder}.")


def show_comparison(comparison: "Comparison") -> None:
    """Print the main scores of both methods, and their differences."""
    for name, differences in comparison.differences.items():
        lines = {}
        for score, digits in _DIGITS.items():
            if (gap := differences.get(score)) and not math.isnan(gap.difference):
                lines[f"  {score}"] = (
                    f"{gap.first:6.{digits}f}  {gap.second:6.{digits}f}  "
                    f"{gap.difference:+7.{digits}f}{_interval(gap.ci_low, gap.ci_high, digits)}"
                )
        of_class = _of_class(name, comparison.differences)
        typer.echo(
            f"First, second and their difference on {len(comparison.done)} scan(s){of_class}:"
        )
        show_lines(lines)
    typer.echo(f"All differences are in {comparison.folder}.")


def show_explanation(explanation: "Explanation") -> None:
    """Print each feature set's R², and the traits that matter most."""
    typer.echo(f"R² for {explanation.target}, in cross-validation:")
    lines = {}
    for name, scores in explanation.quality.items():
        interval = _interval(scores.cv_r2_ci_low, scores.cv_r2_ci_high, 2)
        test = "" if math.isnan(scores.test_r2) else f"  test {scores.test_r2:.3f}"
        lines[f"  {name}"] = f"{scores.cv_r2:6.3f}{interval}{test}"
    show_lines(lines)
    if explanation.findings:
        typer.echo(f"It is highest for: {'; '.join(explanation.findings)}.")
    typer.echo(f"The coefficients and each lesion's reasons are in {explanation.folder}.")


def _interval(low: float, high: float, digits: int) -> str:
    return "" if math.isnan(low) else f"  (95% interval {low:.{digits}f} to {high:.{digits}f})"


def _of_class(name: str, classes: Mapping[str, object]) -> str:
    return f" for class {name}" if len(classes) > 1 else ""
