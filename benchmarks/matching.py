"""Lesion matching and scores for a pair of masks, beside panoptica."""

import json
import statistics
import subprocess
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from benchmarks.measure import apart, environment, print_ratio, typical_seconds
from mstk import arrays
from mstk.lesions.components import find_lesions
from mstk.metrics.detection import detection
from mstk.metrics.voxel import VoxelCounts

PANOPTICA = "panoptica==2.1.7"
MASKS = ("lj30", "lj12", "lj06")
# panoptica's conventions, at which both must give the same scores.
CONNECTIVITY, MATCH_IOU = 26, 0.5


def run(data: Path, work: Path, rounds: int) -> None:
    # panoptica needs an older NumPy than mstk is tested with.
    python, paths = environment(work / "panoptica", [PANOPTICA]), _write_pairs(data, work)
    peer = [python, Path(__file__).with_name("panoptica_peer.py"), *paths]
    theirs, ours = [], []
    for _ in range(rounds):
        printed = subprocess.run(peer, check=True, capture_output=True, text=True).stdout
        theirs.append(json.loads(printed.splitlines()[-1]))
        ours.append(apart(partial(_time, paths))[0])
    for index, path in enumerate(paths):
        scores, expected = _match(np.load(path)), theirs[0][index][1]
        np.testing.assert_allclose(list(scores.values()), [expected[k] for k in scores], atol=1e-9)
        panoptica = statistics.median(each[index][0] for each in theirs)
        matching, everything = np.median([each[index] for each in ours], axis=0)
        print(f"{path.stem}: {expected['tp'] + expected['fn']:.0f} true lesions; the scores agree")
        print(
            f"  panoptica {panoptica:.3f} s, mstk {matching:.3f} s, all scores {everything:.3f} s"
        )
        print_ratio("panoptica / mstk", panoptica / matching, "2 or more")
        print_ratio("panoptica / mstk with surfaces and tables", panoptica / everything, "none")


def _write_pairs(data: Path, work: Path) -> list[Path]:
    """The reference ensemble's mask with its truth, and real masks with damaged copies."""
    members = np.asarray(nib.load(data / "ensemble" / "members.nii.gz").dataobj)
    predicted = arrays.measure(np.moveaxis(members, -1, 0)).mask()
    pairs = {"reference": (predicted, nib.load(data / "ensemble" / "label.nii.gz").dataobj)}
    for name in MASKS:
        truth = np.asarray(nib.load(data / "ms_masks" / f"{name}.nii.gz").dataobj) > 0
        noise = np.random.default_rng(0).normal(0, 0.06, truth.shape)
        pairs[name] = ndimage.gaussian_filter(truth * 1.0, 0.6) + noise > 0.42, truth
    for name, pair in pairs.items():
        np.save(work / f"{name}.npy", np.array(pair, np.uint8, order="C"))
    return [work / f"{name}.npy" for name in pairs]


def _match(masks: NDArray) -> dict[str, float]:
    """The lesion scores of all four conventions and Dice; returns those that panoptica has."""
    predicted, truth = (find_lesions(mask, connectivity=CONNECTIVITY) for mask in masks)
    found = detection(predicted, truth, match_iou=MATCH_IOU)
    return {
        "rq": found.matched_f1,
        "prec": found.matched_precision,
        "rec": found.matched_recall,
        "global_bin_dsc": VoxelCounts.of(predicted, truth).dsc(),
    }


def _time(paths: list[Path]) -> list[tuple[float, float]]:
    everything = partial(arrays.score, spacing_mm=(1, 1, 1), connectivity=CONNECTIVITY)
    return [
        (typical_seconds(partial(_match, masks)), typical_seconds(partial(everything, *masks)))
        for masks in map(np.load, paths)
    ]
