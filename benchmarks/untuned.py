"""Inputs that no code was tuned on: real scans and masks at other sizes, spacings and counts."""

import csv
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.uncertainty import members_from_mask
from tests.motions import moved, rigid

CLASSES, CASES, LESIONS = 12, 200, 500
PATIENTS = ("lj07", "lj19", "lj26", "ct18", "ct39")


def write_all(data: Path, folder: Path) -> None:
    """Write the tables `thick`, `fine`, `many`, `visits`, `classes` and `crowded`."""
    folder.mkdir(exist_ok=True)
    ct39 = data / "ms" / "ct39"
    _table(folder / "thick.csv", [_scan(ct39, folder, "thick", (0.7, 0.7, 5), "PIR")])
    _table(folder / "fine.csv", [_scan(ct39, folder, "fine", (0.6, 0.6, 0.6), "LPS")])
    small = [_scan(data / "ms" / name, folder, name, (2.2, 2.2, 3), "RAS") for name in PATIENTS]
    _table(folder / "few.csv", small)
    _table(folder / "many.csv", [small[n % len(small)] | {"id": n} for n in range(CASES)])
    _visits(data / "ms" / "lj19", folder)
    _classes(data / "atlas", folder)
    _crowded(data, folder)


def _table(path: Path, rows: list[dict]) -> None:
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _resampled(source: Path, spacing_mm: tuple, order: int) -> nib.Nifti1Image:
    image = nib.load(source)
    values = np.asarray(image.dataobj, np.float32 if order else np.uint8)
    return nib.Nifti1Image(*moved(values, image.affine, np.eye(4), order, spacing_mm))


def _scan(source: Path, folder: Path, name: str, spacing_mm: tuple, axes: str) -> dict:
    row = {"id": name}
    for column, order in (("flair", 1), ("label", 0)):
        image = _resampled(source / f"{column}.nii.gz", spacing_mm, order)
        turn = nib.orientations.ornt_transform(
            nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(axes)
        )
        row[column] = f"{name}-{column}.nii.gz"
        nib.save(image.as_reoriented(turn), folder / row[column])
    return row


def _visits(source: Path, folder: Path) -> None:
    image, rows = nib.load(source / "flair.nii.gz"), []
    for visit in (1, 2):
        scan = moved(image.get_fdata(dtype="f4"), image.affine, rigid(visit, 6, 4), 1, (1, 1, 2))
        nib.save(nib.Nifti1Image(*scan), folder / f"visit{visit}.nii.gz")
        rows.append({"id": visit, "subject": "a", "visit": visit, "flair": f"visit{visit}.nii.gz"})
    _table(folder / "visits.csv", rows)


def _classes(atlas: Path, folder: Path) -> None:
    """The atlas's regions in groups, which fill most of the brain."""
    spacing_mm = (1.5, 1.5, 1.5)
    regions = _resampled(next(atlas.glob("*CerebrA*.nii.gz")), spacing_mm, 0)
    scan = _resampled(next(atlas.glob("*t1*09c.nii.gz")), spacing_mm, 1)
    brain = np.asarray(_resampled(next(atlas.glob("*mask.nii.gz")), spacing_mm, 0).dataobj)
    values = np.asarray(regions.dataobj)
    label = np.where(values > 0, values % 51 % CLASSES + 1, 0).astype(np.uint8)
    nib.save(nib.Nifti1Image(label * brain, scan.affine), folder / "classes-label.nii.gz")
    nib.save(nib.Nifti1Image(scan.dataobj * brain, scan.affine), folder / "classes-t1.nii.gz")
    row = {"id": "classes", "t1": "classes-t1.nii.gz", "label": "classes-label.nii.gz"}
    _table(folder / "classes.csv", [row])


def _crowded(data: Path, folder: Path) -> None:
    """The real mask with most lesions, and small cubes up to `LESIONS`, with five members."""
    flair, members = nib.load(data / "ms/lj26/flair.nii.gz"), members_from_mask("lj06", data)[:5]
    truth = np.asarray(nib.load(data / "ms_masks/lj06.nii.gz").dataobj) > 0
    count = ndimage.label(truth, ndimage.generate_binary_structure(3, 2))[1]
    free = np.argwhere(
        ((flair.get_fdata() > 0) & ~ndimage.binary_dilation(truth, None, 5))[::8, ::8, ::8]
    )
    for corner in 8 * np.random.default_rng(0).permutation(free)[: LESIONS - count]:
        cube = tuple(slice(at, at + 3) for at in corner)
        truth[cube], members[:, *cube] = True, 0.9
    for name, values in (("members", np.moveaxis(members, 0, -1)), ("label", np.uint8(truth))):
        nib.save(nib.Nifti1Image(values, flair.affine), folder / f"crowded-{name}.nii.gz")
    files = {name: f"crowded-{name}.nii.gz" for name in ("members", "label")}
    _table(folder / "crowded.csv", [{"id": "crowded", "flair": flair.get_filename(), **files}])
