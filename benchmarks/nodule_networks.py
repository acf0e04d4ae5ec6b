"""Which network finds most nodules for its time, on one scan: learn one lung, search the other."""

import tempfile
import time
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.measure import apart

SCAN, MIDLINE, MINUTES, PLANTED = "lung/lidc/LIDC-IDRI-0002", 128, 2, 30
CONTENDERS = {"dynunet": "nodules", "slab": "nodules-slab", "unet": "nodules"}


def run(data: Path, work: Path, rounds: int) -> None:
    print(
        f"\nOne member for {MINUTES} minutes on a right lung; then the left, with planted nodules"
    )
    with tempfile.TemporaryDirectory(dir=work) as name:
        spheres = _prepare(data, Path(name))
        for network, recipe in CONTENDERS.items():
            apart(partial(_contend, Path(name), network, recipe, spheres))


def _prepare(data: Path, folder: Path) -> np.ndarray:
    """The planted nodules are clumps of blurred balls, and share no code with the implants."""
    from mstk.images.geometry import Grid
    from mstk.preparation.lungs import find_lungs

    image, random = nib.load(data / f"{SCAN}_ct.nii.gz"), np.random.default_rng(5)
    hu, spacing = image.get_fdata(dtype="f4").clip(-1024), np.array(image.header.get_zooms())
    real = np.asarray(nib.load(data / f"{SCAN}_readers.nii.gz").dataobj) > 0
    is_left = np.indices(hu.shape)[0] >= MIDLINE
    sites = np.argwhere(
        find_lungs(hu, Grid.from_header(image.header)).on_scan() & is_left & (hu < -700)
    )
    spheres = np.array([[*np.argwhere(real).mean(axis=0), 14]])
    while len(spheres) <= PLANTED:
        centre = random.choice(sites) + random.uniform(-0.5, 0.5, 3)
        radius = np.exp(random.uniform(np.log(5), np.log(22))) / 2
        gaps = np.linalg.norm((spheres[:, :3] - centre) * spacing, axis=1) - spheres[:, 3] - radius
        if gaps.min() > 10:
            spheres, first = (
                np.vstack([spheres, [*centre, radius]]),
                (centre - 16).clip(0).astype(int),
            )
            box = hu[*map(slice, first, first + 33)]
            offsets = (np.moveaxis(np.indices(box.shape), 0, -1) + first - centre) * spacing
            apart_mm = [
                np.linalg.norm(offsets - o, axis=-1) for o in random.normal(0, radius / 3.5, (4, 3))
            ]
            share = ndimage.gaussian_filter(
                1.0 * (np.min(apart_mm, 0) < 0.8 * radius), (0.6, 0.6, 0.4)
            )
            level = random.choice([30, -20, -450]) + random.normal(0, 25, box.shape)
            box += share * np.maximum(level - box, 0)
    for name, volume in {"planted": hu, "label": real, "left": is_left}.items():
        nib.save(nib.Nifti1Image(volume.astype("i2"), image.affine), folder / f"{name}.nii")
    row = f'a,"{data / SCAN}_ct.nii.gz",label.nii,left.nii'
    (folder / "cases.csv").write_text(f"id,ct,label,ignore\n{row}\n")
    return np.column_stack([nib.affines.apply_affine(image.affine, spheres[:, :3]), spheres[:, 3]])


def _contend(folder: Path, network: str, recipe: str, spheres: np.ndarray) -> None:
    from mstk import jobs

    options = {"config": recipe, "overrides": {"network.name": network}, "members": 1}
    model = jobs.train(folder, out=folder / network, minutes=MINUTES, device="cpu", **options)
    started, out = time.perf_counter(), folder / f"{network}-found"
    jobs.lung_detect(folder / network, folder / "planted.nii", out=out, device="cpu")
    seconds = time.perf_counter() - started
    lps = np.loadtxt(out / "detections.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3), ndmin=2)
    left = lps[lps[:, 0] > 0] * (-1, -1, 1)
    hits = np.linalg.norm(left - spheres[:, None, :3], axis=-1) < spheres[:, 3:]
    print(
        f"  {network:10}{model.training.steps:6} steps  {hits.any(axis=1).sum()} of {len(hits)} "
        f"found  {(~hits.any(axis=0)).sum()} false  {seconds:.1f} s to detect",
        flush=True,
    )
