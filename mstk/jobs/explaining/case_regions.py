"""A case's diagnostic regions, from its own anatomy or else from an atlas."""

import numpy as np

from mstk.arrays.tables import Table
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Row
from mstk.cases.table import ANATOMY
from mstk.errors import InputError
from mstk.explain.anatomy import REGION, SOURCE, Anatomy
from mstk.explain.atlas import Atlas
from mstk.explain.location import Body
from mstk.images.labels import LabelMap
from mstk.jobs.explaining.atlas_files import read_volume
from mstk.radiomics.patches import Patches

APPROXIMATE = "atlas (approximate)"
_LEAST_FIT = 0.75


def diagnostic_regions(
    images: CaseImages, patches: Patches, atlas: Atlas | None, body: Body | None
) -> tuple[Table, Row]:
    """The lesions' columns and the case's cells. Both are empty if nothing names the anatomy."""
    if images.case.has(ANATOMY):
        values, grid = read_volume(path := images.case.path(ANATOMY), "one image of labels")
        own = Anatomy.of_labels(LabelMap.from_image(values, path), grid)
        # On FLAIR the ventricles are as dark as air, so a mask of them need only lie on the grid.
        if own.atlas.fit(body if own.is_whole else None, images.grid) < _LEAST_FIT:
            raise InputError(
                f"{path} does not lie on the scan. Give labels that their header places on "
                f"{images.reference}."
            )
        anatomy, source = own, "anatomy" if own.is_whole else "ventricles only"
    elif atlas and (found := Anatomy.of_atlas(atlas)):
        anatomy, source = found, APPROXIMATE
    else:
        return {}, {}
    table = anatomy.locate(patches, images.grid)
    columns = {REGION: table[REGION], SOURCE: np.full(len(patches), source)} | table
    return columns, {**anatomy.counts(table[REGION]), SOURCE: source}
