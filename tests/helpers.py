"""Small scans, tables and networks for the tests, made without mstk's own readers and writers."""

import csv
import itertools

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.networks.nets import UNet

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
TINY = {
    "network.widths": [8, 16, 16],
    "patches.size": 16,
    "patches.per_scan": 8,
    "patches.batch_size": 4,
}
TINY_UNET = TINY | {
    "network.name": "unet",
    "preprocessing": {"normalisation": "zscore", "smoothing_mm": 0},
    "optimiser": {"learning_rate": 0.02, "kernel_rate": None, "output_bias": -2},
    "schedule.decay": "plateau",
}
ORIENTATIONS = [
    np.array(list(zip(order, signs, strict=True)))
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def save(path, values, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    return path


def load(path):
    return np.asanyarray(nib.load(path).dataobj)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def contents(folder):
    """Less the records for reruns, which depend on the inputs' files."""
    files = (p for p in folder.rglob("*") if p.is_file() and p.parent.name != "finished")
    return {p.relative_to(folder): p.read_bytes() for p in files}


def dice(first, second):
    return 2 * np.sum(first & second) / (first.sum() + second.sum())


def blob_scan(seed, shape=(30, 34, 26), values=(1,)):
    """A noisy box with cubes in it: bright ones for the first label, dark ones for the second."""
    generator = np.random.default_rng(seed)
    scan, label = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    inside = scan[2:-3, 3:-2, 1:-2]
    inside[:] = generator.normal(100, 4, inside.shape)
    for value, brightness in zip(values, (160, 40), strict=False):
        for _ in range(3):
            corner = generator.integers(4, np.array(shape) - 9)
            cube = tuple(slice(start, start + 5) for start in corner)
            scan[cube], label[cube] = generator.normal(brightness, 4, (5, 5, 5)), value
    return scan, label


def make_cohort(folder, splits=("train", "train", "test"), values=(1,)):
    rows = []
    for index, split in enumerate(splits):
        name = f"s{index}"
        for column, volume in zip(("flair", "label"), blob_scan(index, values=values), strict=True):
            save(folder / name / f"{column}.nii.gz", volume)
        paths = {column: f"{name}/{column}.nii.gz" for column in ("flair", "label")}
        rows.append({"id": name, "split": split, **paths})
    return write_csv(folder / "cases.csv", rows)


def random_unet(seed=0, dims=3, channels=1, outputs=1, widths=(4, 8, 8), strides=(2, 2), **options):
    """A MONAI network in evaluation mode whose norms and slopes are far from their defaults."""
    torch.manual_seed(seed)
    return scrambled(UNet(dims, channels, outputs, widths, strides, **{"norm": "batch", **options}))


def scrambled(network):
    for name, tensor in network.state_dict().items():
        if name.endswith(("running_var", "N.weight")):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith(("running_mean", "N.bias", "A.weight")):
            tensor.uniform_(-0.3, 0.3)
    return network.eval()


def smooth_members(seed, shape, members=4):
    """Probability maps that share their blobs but disagree on the outlines."""
    from scipy import ndimage

    generator = np.random.default_rng(seed)
    noise = generator.normal(size=shape) + 0.7 * generator.normal(size=(members, *shape))
    field = np.array([ndimage.gaussian_filter(member, 0.9) for member in noise])
    return (1 / (1 + np.exp(3 - 3 * field / field.std()))).astype(np.float32)


def smooth_classes(seed, shape, members=4):
    """Softmax outputs of shape (members, 3, *shape), with the background first."""
    classes = [smooth_members(2 * seed + n, shape, members).astype(float) for n in range(2)]
    odds = np.stack([np.ones_like(classes[0]), *(p / (1.001 - p) for p in classes)], axis=1)
    return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)


def make_ensembles(folder, count):
    """Up to six scans with three members and a truth, of three subjects at two sites."""
    rows = []
    for index, site in enumerate(["North", "north", "NORTH", "North", "=south", "=south"][:count]):
        *members, true = smooth_members(index, (16, 14, 12))
        volumes = {"members": np.stack(members, axis=-1), "label": np.uint8(true > 0.6)}
        paths = {k: save(folder / f"s{index}-{k}.nii", v).name for k, v in volumes.items()}
        rows.append({"id": f"s{index}", "subject": index // 2, "site": site, **paths})
    return write_csv(folder / "cases.csv", rows)
