"""Small 2D data sets: cords on slices, and moles on photographs."""

import json

import numpy as np
from PIL import Image

from tests.helpers import save

TINY_SLICES = {
    "network.widths": [8, 16, 16],
    "preprocessing.spacing_mm": [0.5, 0.5],
    "patches": {"size": 32, "block": 40, "batch_size": 8},
    "slices": {"tone_slope": 1, "foreground_factor": 1, "elastic_probability": 0},
}
TINY_SKIN = {
    "network.dropout": 0,
    "network.widths": [4, 8, 8],
    "preprocessing.size": 32,
    "patches.batch_size": 8,
}
TEMPLATE = {
    "transforms": {
        "flip_rate": 0.5, "scale_range": [0.5, 1], "ratio_range": [0.75, 1.25], "max_angle": 20,
        "elastic_rate": 0.3, "alpha_range": [8, 17], "sigma_range": [3, 4.5],
        "channel_shift_range": 20,
    },
    "training": {
        "learning_rate": 0.001, "optimizer": "adam", "loss_function": "dice", "batch_size": 11,
        "nb_epochs": 10000, "lr_schedule": "constant",
    },
    "net": {"model": "smallunet", "drop_rate": 0.3, "bn_momentum": 0.1},
    "input": {
        "data_type": "float32", "matrix_size": [160, 160], "resolution": "0.15x0.15",
        "orientation": "RAI",
    },
}  # fmt: skip


def write_parameters(path, **groups):
    path.write_text(json.dumps({k: v | groups.get(k, {}) for k, v in TEMPLATE.items()}))
    return path


def cord(seed, shape=(56, 48, 4), spacing=0.5, centre=None):
    """A scan, its affine, and class numbers: a bright core (1) off the centre of a disc (2)."""
    generator = np.random.default_rng(seed)
    centre = centre or generator.uniform(0.35, 0.65, 2) * shape[:2]
    x, y = ((np.indices(shape)[axis] - centre[axis]) * spacing for axis in (0, 1))
    numbers = np.where(np.hypot(x, y - 1) < 2.2, 1, 2 * (np.hypot(x, y) < 4.5)).astype(np.uint8)
    scan = np.array([60, 220, 140])[numbers] + generator.normal(0, 6, shape)
    return scan.astype(np.float32), np.diag([spacing, spacing, 3, 1]), numbers


def save_cord(folder, name, scan, affine, numbers):
    """Its line in a list."""
    files = {"input": scan, "GM": np.uint8(numbers == 1), "wm": np.uint8(numbers == 2)}
    paths = {key: f"{name}.nii.gz" if key == "input" else f"{name}_{key}.nii.gz" for key in files}
    for key, values in files.items():
        save(folder / paths[key], values, affine)
    return " ".join(f"{key} {path}" for key, path in paths.items())


def make_lists(folder):
    lines = [save_cord(folder, f"s{seed}", *cord(seed)) for seed in range(4)]
    (folder / "validation_data.txt").write_text(lines[3] + "\n")
    (folder / "training_data.txt").write_text("\n".join(lines[:3]) + "\n")
    return folder / "training_data.txt"


def mole(seed, width=60, height=44):
    """A photograph with one brown ellipse, and its mask."""
    generator = np.random.default_rng(seed)
    rows, columns = np.indices((height, width)) / np.reshape([height, width], (2, 1, 1))
    centre, radii = generator.uniform(0.35, 0.65, 2), generator.uniform(0.18, 0.3, 2)
    mask = np.hypot((rows - centre[0]) / radii[0], (columns - centre[1]) / radii[1]) < 1
    colours = np.where(mask[..., None], (110, 70, 50), (220, 170, 150))
    noise = generator.normal(0, 5, colours.shape)
    return (colours + noise).astype(np.uint8), mask


def save_picture(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def load_picture(path):
    with Image.open(path) as image:
        return np.asarray(image)


def make_isic(folder, count=20):
    for seed in range(count):
        photograph, mask = mole(seed, 50 + 2 * seed, 44)
        name = f"ISIC_{seed:07}"
        save_picture(folder / "ISIC2018_Task1-2_Training_Input" / f"{name}.jpg", photograph)
        masks = folder / "ISIC2018_Task1_Training_GroundTruth"
        save_picture(masks / f"{name}_segmentation.png", mask * np.uint8(255))
    (masks / "LICENSE.txt").write_text("No image.")
    return folder
