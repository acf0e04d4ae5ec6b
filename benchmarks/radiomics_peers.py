"""Times mirp or pictologics on lesions' boxes, and saves their features.

It runs in the peers' own environment: PEER RESULT.json BOXES.npz…
"""

import json
import logging
import statistics
import sys
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np

BINS = 32


def by_mirp(image: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    import mirp

    logging.disable(logging.INFO)

    (table,) = mirp.extract_features(
        image=image,
        mask=mask,
        base_feature_families=[
            *("morphology", "statistics", "intensity_histogram"),
            *("glcm", "glrlm", "glszm", "ngldm", "ngtdm"),
        ],
        base_discretisation_method="fixed_bin_number",
        base_discretisation_n_bins=BINS,
        glcm_spatial_method="3d_volume_merge",
        glrlm_spatial_method="3d_volume_merge",
    )
    return table.select_dtypes("number").iloc[0].to_dict()


def by_pictologics(image: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """Its lowest public functions, which skip the pipeline's overhead."""
    from pictologics import Image
    from pictologics.features import intensity, morphology, texture
    from pictologics.preprocessing import discretise_image

    levels = discretise_image(image, "FBN", roi_mask=mask, n_bins=BINS)
    placed = [Image(each, (1.0, 1.0, 1.0), (0.0, 0.0, 0.0)) for each in (mask, image)]
    inside = mask > 0
    families = ("glcm", "glrlm", "glszm", "ngldm", "ngtdm")
    return (
        morphology.calculate_morphology_features(*placed)
        | intensity.calculate_intensity_features(image[inside])
        | intensity.calculate_intensity_histogram_features(levels[inside], BINS)
        | texture.calculate_all_texture_features(levels, mask, BINS, families=families)
    )


def main(peer: str, result: str, *paths: str) -> None:
    warnings.simplefilter("ignore")
    extract, runs = {"mirp": (by_mirp, 1), "pictologics": (by_pictologics, 7)}[peer]
    scans = []
    for path in paths:
        arrays = list(np.load(path).values())
        boxes, rows = list(zip(arrays[::2], arrays[1::2], strict=True)), {}

        def work(boxes: list, rows: dict) -> None:
            rows.update(enumerate(extract(*box) for box in boxes))

        extract(*boxes[-1])  # imports and compilation are not timed
        times = timeit.repeat(partial(work, boxes, rows), number=1, repeat=runs)
        scans.append({"seconds": statistics.median(times), "lesions": list(rows.values())})
    Path(result).write_text(json.dumps(scans, default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
