"""What a user would write without mstk. Each does less than the command that it is held against."""

import csv
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage


def _rows(table: Path) -> tuple[list[dict], Path]:
    table = table / "cases.csv" if table.is_dir() else table
    with table.open(newline="") as stream:
        return list(csv.DictReader(stream)), table.parent


def _read(path: Path, kind: type = np.float32) -> np.ndarray:
    return np.asarray(nib.load(path).dataobj, kind)


def _lesions(mask: np.ndarray) -> np.ndarray:
    return ndimage.label(mask, ndimage.generate_binary_structure(3, 2))[0]


def read_and_count(table: Path) -> None:
    """For `check`: load each scan and mask, look for NaN, and count the lesions."""
    rows, folder = _rows(table)
    for row in rows:
        np.isfinite(nib.load(folder / (row.get("flair") or row["t1"])).get_fdata()).all()
        label = nib.load(folder / row["label"]).get_fdata()
        for value in np.unique(label)[1:]:
            np.bincount(_lesions(label == value).ravel())


def monai_scores(results: Path) -> None:
    """For `evaluate`: MONAI's Dice, HD95 and surface Dice, and SciPy's lesions, of masks alone."""
    import torch
    from monai import metrics

    rows, folder = _rows(results)
    for row in rows:
        masks = [_read(folder / row[column], np.uint8) for column in ("prediction", "label")]
        spacing = [float(side) for side in nib.load(folder / row["label"]).header.get_zooms()]
        for value in np.unique(masks[1])[1:]:
            np.unique(_lesions(masks[0] == value)[_lesions(masks[1] == value) > 0])
            pair = [torch.from_numpy(mask == value)[None, None] for mask in masks]
            metrics.compute_dice(*pair)
            metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing)
            metrics.compute_surface_dice(*pair, [1], True, spacing=spacing)


def save_images(results: Path) -> None:
    """For commands that write a results folder: only load and save its images, with nibabel."""
    with tempfile.TemporaryDirectory(dir=results.parent) as out:
        for path in results.glob("*/*.nii.gz"):
            image = nib.load(path)
            nib.save(nib.Nifti1Image(np.asarray(image.dataobj), image.affine), Path(out, path.name))
