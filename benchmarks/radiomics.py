"""Lesion features on real masks, beside mirp and pictologics."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from benchmarks.measure import apart, command_seconds, environment, print_ratio, typical_seconds
from benchmarks.mirp_names import MIRP_NAMES
from benchmarks.radiomics_peers import BINS
from mstk.config.features import Radiomics
from mstk.lesions.components import Lesions, find_lesions
from mstk.radiomics.extraction import lesion_features
from mstk.radiomics.patches import Features, Patches

PEERS = ["mirp==2.7.0", "pictologics==0.9.0"]
PATIENTS = ("lj07", "lj26", "ct18", "lj19", "ct39")
FOR_MIRP = 3  # It takes minutes for each confluent lesion of the last two.
HOST = "ct39"  # the largest brain, which serves as the scan of the masks that have none


def run(data: Path, work: Path, rounds: int) -> None:
    # pictologics needs Python 3.12.
    python = environment(work / "peers", PEERS, os.environ.get("PEER_PYTHON", sys.executable))
    own = [(data / "ms" / p / "flair.nii.gz", data / "ms" / p / "label.nii.gz") for p in PATIENTS]
    masks = sorted((data / "ms_masks").glob("*.nii.gz"))
    pairs = own + [(data / "ms" / HOST / "flair.nii.gz", mask) for mask in masks]
    boxes = [_write_boxes(work / f"boxes-{n}.npz", *pair) for n, pair in enumerate(pairs)]

    def peer(name: str, paths: list[Path]) -> list[dict]:
        script = Path(__file__).with_name("radiomics_peers.py")
        subprocess.run([python, script, name, work / "peer.json", *paths], check=True)
        return json.loads((work / "peer.json").read_text())

    timed = []
    for _ in range(rounds):
        theirs = peer("pictologics", boxes)
        timed.append([apart(partial(_time, pairs))[0], [each["seconds"] for each in theirs]])
    ours, pictologics = np.median(timed, axis=0)
    counts = np.array([len(each["lesions"]) for each in theirs])
    groups = {name: [n] for n, name in enumerate(PATIENTS)}
    groups |= {"all five": range(len(own)), "ms_masks": range(len(own), len(pairs))}
    print("Milliseconds a lesion, for its shape and one channel")
    for name, scans in groups.items():
        count, mine, other = (each[list(scans)].sum() for each in (counts, ours, pictologics))
        print(f"{name}: {count} lesions, mstk {1000 * mine / count:.2f}, ", end="")
        print(f"pictologics {1000 * other / count:.2f}")
        print_ratio("pictologics / mstk", other / mine, "2 or more")

    mirp = peer("mirp", boxes[:FOR_MIRP])
    seconds, count = sum(each["seconds"] for each in mirp), counts[:FOR_MIRP].sum()
    print(f"{', '.join(PATIENTS[:FOR_MIRP])}: mirp {1000 * seconds / count:.0f}")
    print_ratio("mirp / mstk", seconds / ours[:FOR_MIRP].sum(), "100 or more")
    _check_agreement(own[:FOR_MIRP], [row for each in mirp for row in each["lesions"]])

    started = time.perf_counter()
    write_features(data, work)
    each_ms = 1000 * (time.perf_counter() - started) / counts[len(own) :].sum() / 2
    print_ratio("`mstk features` on ms_masks, ms a lesion and channel", each_ms, "3 or less")


def write_features(data: Path, work: Path) -> Path:
    """Run the command on all real masks, over one patient's two channels."""
    scans = [data / "ms" / HOST / f"{channel}.nii.gz" for channel in ("flair", "t1")]
    with (work / "masks.csv").open("w", newline="") as stream:
        rows = [[path.name, *scans, path] for path in sorted((data / "ms_masks").glob("*.nii.gz"))]
        csv.writer(stream).writerows([["id", "flair", "t1", "label"], *rows])
    shutil.rmtree(work / "features", ignore_errors=True)
    command_seconds("features", work / "masks.csv", "--out", work / "features")
    return work / "features"


def _read(scan: Path, mask: Path) -> tuple[NDArray, Lesions]:
    image = nib.load(scan).get_fdata()
    inside = image[image != 0]
    return (image - inside.mean()) / inside.std(), find_lesions(nib.load(mask).dataobj)


def _extract(image: NDArray, lesions: Lesions) -> Features:
    settings = Radiomics(normalisation="none", bins=BINS)
    return lesion_features(Patches.of([lesions], (1, 1, 1)), {"scan": image}, None, settings)


def _time(pairs: list[tuple[Path, Path]]) -> list[float]:
    return [typical_seconds(partial(_extract, *_read(*pair))) for pair in pairs]


def _write_boxes(path: Path, scan: Path, mask: Path) -> Path:
    """The peers get each lesion already cut out, which mstk does within its time."""
    image, lesions = _read(scan, mask)
    patches, arrays = Patches.of([lesions], (1, 1, 1)), []
    for part in patches.parts():
        at = patches.indices[:, part]
        first = at.min(axis=1) - 1
        box = np.ascontiguousarray(image[tuple(map(slice, first, at.max(axis=1) + 2))])
        arrays += [box, np.zeros(box.shape, np.uint8)]
        arrays[-1][tuple(at - first[:, None])] = 1
    np.savez(path, *arrays)
    return path


def _check_agreement(pairs: list[tuple[Path, Path]], theirs: list[dict[str, float]]) -> None:
    """All values must agree, but for the differences of convention in docs/methods.md."""
    rows, compared = iter(theirs), 0
    for pair in pairs:
        image, lesions = _read(*pair)
        ours, patches = _extract(image, lesions), Patches.of([lesions], (1, 1, 1))
        for index, part in enumerate(patches.parts()):
            values, row = image[tuple(patches.indices[:, part])], next(rows)
            is_flat, is_thin = np.ptp(values) == 0, patches.boxes[1][:, index].min() == 1
            bins = (values - values.min()) / (np.ptp(values) or 1) * BINS
            is_on_edge = (abs(bins - np.rint(bins))[(bins > 0) & (bins < BINS)] < 1e-9).any()
            for name, other in MIRP_NAMES.items():
                value, has_levels = ours[name][index], not name.startswith(("shape", "scan_int"))
                differs = (has_levels and (is_flat or is_on_edge)) or ("glrlm" in name and is_thin)
                if not differs and not (is_flat and np.isnan(value)):
                    np.testing.assert_allclose(value, row[other], 1e-4, 1e-6, err_msg=name)
                    compared += 1
    print(f"  {compared} of {len(theirs) * len(MIRP_NAMES)} values agree with mirp's to 1e-4.")
    print("  The others fall under a stated difference of convention.")
