"""Uncertainty and evaluation: against a per-lesion implementation, and as the input grows."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from benchmarks import per_lesion
from benchmarks.measure import apart, compare, print_ratio, typical_seconds
from mstk import arrays

FEWEST, MOST = "lj30", "lj06"  # 17 and 430 lesions


def run(data: Path, work: Path, rounds: int) -> None:
    print("All uncertainty measures of the reference ensemble, in memory (seconds)")
    times = compare(
        {
            "mstk": partial(_time, _reference, data),
            "mstk, with every score too": partial(_time_scores, data),
            "literal, each measure on its own": partial(_time_peer, per_lesion.literal, data),
            "literal, sharing labels and matches": partial(_time_peer, per_lesion.shared, data),
            "mstk, ten times the voxels": partial(_time, _tenfold, data),
            "mstk, 17 lesions": partial(
                _time, partial(members_from_mask, FEWEST), data, min_size=1
            ),
            "mstk, 430 lesions": partial(_time, partial(members_from_mask, MOST), data, min_size=1),
        },
        rounds,
    )
    ours, _, literal, shared, tenfold, few, many = (each.median for each in times.values())
    print_ratio("literal / mstk", literal / ours, "200 or more")
    print_ratio("sharing / mstk", shared / ours, "none")
    print_ratio("430 lesions / 17", many / few, "under 2")
    print_ratio("ten times the voxels: time", tenfold / ours, "12 or less")
    small, large = (apart(partial(_allocated, load, data))[0] for load in (_reference, _tenfold))
    print_ratio(f"ten times the voxels: memory, from {small:.0f} MB", large / small, "12 or less")


def _read(path: Path) -> NDArray:
    return np.asarray(nib.load(path).dataobj)


def _reference(data: Path) -> NDArray:
    return np.moveaxis(_read(data / "ensemble" / "members.nii.gz"), -1, 0)


def _tenfold(data: Path) -> NDArray:
    tiled = np.tile(_read(data / "ensemble" / "members.nii.gz").T, (1, 1, 5, 2))
    return np.moveaxis(tiled.T, -1, 0)


def members_from_mask(name: str, data: Path) -> NDArray:
    """Ten members that find a real mask's lesions in a real brain, and differ at their edges."""
    mask = _read(data / "ms_masks" / f"{name}.nii.gz") > 0
    near = ndimage.binary_dilation(mask)
    brain = near | (_read(data / "ms" / "lj26" / "flair.nii.gz") > 0)
    logits = np.select([mask[brain], near[brain]], [3.0, -2.0], -9.0)
    members = np.zeros((*mask.shape, 10), np.float32, order="F")
    noise = np.random.default_rng(0).normal(0, 1.5, (len(logits), 10))
    members[brain] = 1 / (1 + np.exp(-logits[:, None] - noise))
    return np.moveaxis(members, -1, 0)


def _measure(members: NDArray, min_size: int = 3) -> tuple:
    measured = arrays.measure(members, min_size=min_size)
    return measured, measured.voxel, measured.lesions, measured.patient, measured.candidates


def _time(load: Callable, data: Path, min_size: int = 3) -> float:
    return typical_seconds(partial(_measure, load(data), min_size))


def _time_scores(data: Path) -> float:
    members = _reference(data)
    truth, roi = (_read(data / "ensemble" / f"{name}.nii.gz") for name in ("label", "roi"))
    return typical_seconds(
        lambda: arrays.score(_measure(members)[0], truth, spacing_mm=(1, 1, 1), region=roi)
    )


def _time_peer(measure: Callable, data: Path) -> float:
    members = np.ascontiguousarray(_reference(data))  # the faster order for the peer
    start = time.perf_counter()
    rows = measure(members)
    seconds = time.perf_counter() - start
    measured = arrays.measure(members)
    ours = measured.lesions | {"psu": np.full(len(rows), measured.patient.psu)}
    for name in rows[0]:
        np.testing.assert_allclose(sorted(row[name] for row in rows), sorted(ours[name]), atol=1e-5)
    return seconds


def _allocated(load: Callable, data: Path) -> float:
    members = load(data)
    tracemalloc.start()
    _measure(members)
    return tracemalloc.get_traced_memory()[1] / 1e6
