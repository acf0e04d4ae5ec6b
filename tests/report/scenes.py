"""Results folders of known lesions, for the tests of the report and the review."""

import html
import re

import nibabel as nib
import numpy as np

from mstk import jobs
from tests.helpers import write_csv

SHAPE = (40, 48, 36)
AFFINE = nib.affines.from_matvec(np.diag([2.0, 2, 2]), [-39, -47, -35])
# By the number that each gets, with the members that find it. The first is on the patient's left.
LESIONS = {
    1: (np.s_[7:13, 30:36, 20:25], 5),
    2: (np.s_[27:31, 12:16, 10:14], 3),
    3: (np.s_[25:28, 33:36, 25:28], 4),
}
CANDIDATES = {1: (np.s_[18:21, 22:25, 6:9], 2), 2: (np.s_[18:20, 8:10, 20:22], 1)}


def mask_of(*parts):
    mask = np.zeros(SHAPE, bool)
    for box, _ in parts:
        mask[box] = True
    return mask


def make_results(folder, ids=("a",), orientation=None, members=5, **columns):
    """A grey box, with only lesion 1 white. The truth lacks lesion 2, and has candidate 1."""
    scan, volumes = np.zeros(SHAPE, np.float32), np.zeros((*SHAPE, members), np.float32)
    scan[3:-3, 3:-3, 3:-3], scan[LESIONS[1][0]] = 30, 100
    for box, count in (*LESIONS.values(), *CANDIDATES.values()):
        volumes[(*box, slice(count))] = 0.9
    truth = np.uint8(mask_of(LESIONS[1], LESIONS[3], CANDIDATES[1]))
    folder.mkdir(exist_ok=True)
    images = {"flair": scan, "members": volumes, "label": truth}
    for name, values in images.items():
        image = nib.Nifti1Image(values, AFFINE)
        image = image if orientation is None else image.as_reoriented(orientation)
        nib.save(image, folder / f"{name}.nii.gz")
    rows = [{"id": name, **{k: f"{k}.nii.gz" for k in images}, **columns} for name in ids]
    return jobs.uncertainty(write_csv(folder / "cases.csv", rows), out=folder / "results").folder


def fingerprint_in(page):
    return re.search(r'data-fingerprint="(\w+)"', page.read_text())[1]


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.read_text())).split())
