"""Known motions of real T1 scans against their FLAIR, beside SimpleITK's usual recipe."""

import csv
import shutil
import time
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.measure import compare, print_ratio
from tests.motions import moved, read, rigid

SCANS, MOTIONS = ("lj07", "lj19", "lj26", "ct18", "ct39"), 2
LPS = np.array([-1, -1, 1])


def run(data: Path, work: Path, rounds: int) -> None:
    """Each scan's first pair has not been moved, and the last has slices of 3 mm."""
    folder, rows = work / "alignment", []
    folder.mkdir(exist_ok=True)
    for index, name in enumerate(SCANS):
        t1, affine = read(data / "ms" / name / "t1.nii.gz")
        for number in range(MOTIONS + 1):
            step, path = (1, 1, 3 if number == MOTIONS else 1), folder / f"{name}-{number}.nii.gz"
            nib.save(nib.Nifti1Image(*moved(t1, affine, _motion(index, number), step=step)), path)
            rows.append((f"{name}-{number}", data / "ms" / name / "flair.nii.gz", path))
    print("\nRigid registration from file to file: seconds per pair")
    contenders = {"SimpleITK": _stock_seconds, "mstk": _mstk_seconds}
    timed = {name: partial(work, rows, folder / name) for name, work in contenders.items()}
    stock, ours = compare(timed, rounds).values()
    print_ratio("SimpleITK / mstk", stock.median / ours.median, "2 or more")
    print("Mean and largest error in the brain, mm: against the published pair; against its own")
    for name in contenders:
        for index, scan in enumerate(SCANS):
            print(f"  {name:10}{scan}  {_errors(data, folder / name, index).round(2)}")


def _motion(scan: int, number: int) -> np.ndarray:
    return rigid(10 * scan + number) if number else np.eye(4)


def _errors(data: Path, out: Path, index: int) -> np.ndarray:
    """The published pairs are not aligned perfectly, so the unmoved pair's result counts too."""
    import SimpleITK as sitk

    flair, affine = read(data / "ms" / SCANS[index] / "flair.nii.gz")
    points, undone = nib.affines.apply_affine(affine, np.argwhere(flair)[::1000]), []
    for number in range(MOTIONS + 1):
        transform = sitk.ReadTransform(str(out / f"{SCANS[index]}-{number}" / "t1.tfm"))
        found = np.array([transform.TransformPoint(point) for point in points * LPS]) * LPS
        undone.append(nib.affines.apply_affine(np.linalg.inv(_motion(index, number)), found))
    errors = (np.linalg.norm(np.array(undone[1:]) - truth, axis=2) for truth in (points, undone[0]))
    return np.ravel([(each.mean(axis=1).max(), each.max()) for each in errors])


def _mstk_seconds(rows: list[tuple], out: Path) -> float:
    from mstk import jobs

    shutil.rmtree(out, ignore_errors=True)
    with (table := out.with_suffix(".csv")).open("w", newline="") as stream:
        csv.writer(stream).writerows([("id", "flair", "t1"), *rows])
    started = time.perf_counter()
    jobs.align(table, out=out)
    return (time.perf_counter() - started) / len(rows)


def _stock_seconds(rows: list[tuple], out: Path) -> float:
    """Mattes's metric on 1% of the voxels at three levels, from the images' centres of mass."""
    import SimpleITK as sitk

    started = time.perf_counter()
    for name, *paths in rows:
        fixed, moving = (sitk.ReadImage(str(path), sitk.sitkFloat32) for path in paths)
        moments = sitk.CenteredTransformInitializerFilter.MOMENTS
        start = sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform(), moments)
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(50)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(0.01, 1)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 100)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetShrinkFactorsPerLevel([4, 2, 1])
        method.SetSmoothingSigmasPerLevel([2, 1, 0])
        method.SetInitialTransform(start)
        transform = method.Execute(fixed, moving)
        (out / name).mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(sitk.Resample(moving, fixed, transform), str(out / name / "t1.nii.gz"))
        sitk.WriteTransform(transform, str(out / name / "t1.tfm"))
    return (time.perf_counter() - started) / len(rows)
