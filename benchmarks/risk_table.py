"""A synthetic table of the shape that the Data Science Bowl's entry fitted its trees to."""

from pathlib import Path

import numpy as np

PATIENTS, THRESHOLDS, ZONES, RANKS, TRAITS = 1400, 16, 3, 10, 17


def make_table(seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features of ranked nodules by threshold and zone, the outcomes, and the true risks.

    A nodule's columns are missing wherever it is too faint, or in the other zone.
    """
    random = np.random.default_rng(seed)
    traits = random.normal(size=(PATIENTS, RANKS, TRAITS))
    traits[..., 0] = -np.sort(-traits[..., 0], axis=1)  # the size
    is_present = np.arange(RANKS) < random.negative_binomial(3, 0.25, (PATIENTS, 1))
    strength = (random.normal(size=is_present.shape) + traits[..., 0] / 2) + 9 * (is_present - 1)
    is_upper, blocks = traits[..., 1] > 0, []
    for threshold in np.linspace(-2, 1.5, THRESHOLDS):
        for zone in (is_upper, ~is_upper, True):
            seen = (strength > threshold) & zone
            block = np.where(seen[..., None], traits + random.normal(0, 0.2, traits.shape), np.nan)
            order = np.argsort(~seen, axis=1, kind="stable")
            blocks.append(np.take_along_axis(block, order[..., None], 1).reshape(PATIENTS, -1))
    danger = (strength[:, 0] > 0) * (traits[:, 0, 0] + 0.5 * is_upper[:, 0] + traits[:, 0, 2] / 3)
    risks = 1 / (1 + np.exp(2.6 - danger))
    return np.hstack(blocks).astype(np.float32), random.random(PATIENTS) < risks, risks


def write_table(path: Path, x: np.ndarray, cancer: np.ndarray) -> None:
    with path.open("w") as stream:
        print("id,cancer", *(f"f{n}" for n in range(x.shape[1])), sep=",", file=stream)
        for number, (row, outcome) in enumerate(zip(x.tolist(), cancer, strict=True)):
            cells = ("" if value != value else f"{value:.6g}" for value in row)
            print(f"p{number}", int(outcome), *cells, sep=",", file=stream)
