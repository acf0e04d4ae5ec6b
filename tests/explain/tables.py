"""Tables of made-up lesions, whose effects are known."""

import numpy as np

from tests.helpers import read_csv, write_csv


def lesions(seed=0, subjects=10, each=25, noise_features=5):
    """`ddu` falls by 0.12 per SD of log volume and 0.08 of contrast, and has noise of 0.05.

    The last two subjects are the test split.
    """
    generator, count = np.random.default_rng(seed), subjects * each
    size, contrast, noise, *others = generator.normal(size=(3 + noise_features, count))
    subject, ddu = np.arange(count) // each, 0.5 - 0.12 * size - 0.08 * contrast + 0.05 * noise
    return {
        "id": [f"p{number:02}-{row % 2}" for row, number in enumerate(subject)],
        "subject": [f"p{number:02}" for number in subject],
        "split": np.where(subject < subjects - 2, "train", "test"),
        "lesion": np.arange(count) + 1,
        "ddu": ddu,
        "iou_adj": 0.5 - 0.1 * noise + 0.03 * generator.normal(size=count),
        "shape_volume_mm3": np.exp(4 + 1.5 * size),
        "flair_surround_contrast": 2 + 0.4 * contrast,
        **{f"other_{index}": values for index, values in enumerate(others)},
    }


def write(path, columns):
    rows = zip(*columns.values(), strict=True)
    return write_csv(path, [dict(zip(columns, row, strict=True)) for row in rows])


def coefficients(folder, feature_set="no_iou"):
    rows = read_csv(folder / "coefficients.csv")
    return {row["feature"]: row for row in rows if row["feature_set"] == feature_set}
