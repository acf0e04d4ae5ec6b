"""The rows of one case in features.csv."""

from collections.abc import Sequence
from dataclasses import dataclass

from mstk.arrays.doubts import Prediction
from mstk.arrays.tables import Table, join
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Row
from mstk.config.features import Radiomics
from mstk.errors import InputError
from mstk.explain.location import Body
from mstk.images.geometry import Grid
from mstk.jobs.explaining.atlas_files import AtlasFiles
from mstk.jobs.explaining.case_regions import diagnostic_regions
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.results.lesion_rows import patches_on
from mstk.lesions.voxels import scan_support
from mstk.radiomics.extraction import lesion_features
from mstk.report.overlay import Overlay


@dataclass(frozen=True, eq=False)
class CaseFeatures:
    """`lesions` is as in a results folder. `cells` go into cases.csv, `overlay` shows an atlas."""

    grid: Grid
    lesions: Table
    features: Table
    cells: Row
    overlay: Overlay | None

    @classmethod
    def of(
        cls,
        stored: CaseImages,
        prediction: Prediction,
        truth: Truth | None,
        channel_names: Sequence[str],
        settings: Radiomics,
        atlas_files: AtlasFiles | None,
    ) -> "CaseFeatures":
        """Features are taken in RAS order, so that they do not depend on how a scan is stored."""
        grid = stored.grid.turned("RAS")
        images, spacing_mm = CaseImages(stored.case, grid, stored.reference), grid.spacing_mm()
        patches = patches_on(grid, prediction.lesions, stored.grid)

        channels, roi = images.named_channels(channel_names), images.optional_mask("roi")
        scans = list(channels.values())
        if roi is not None and not roi.any():
            raise InputError(
                f"{stored.case.path('roi')} is empty. Give a mask of the brain, or none."
            )
        body = Body.find(roi, scans, spacing_mm)
        region = scan_support(scans) if scans else None
        if region is not None and roi is not None:
            region &= roi
        features: Table = lesion_features(patches, channels, region, settings)
        if body:
            features |= body.location_features(patches)
        cells: Row = {}
        atlas, overlay = None, None
        if atlas_files:
            atlas, cells = atlas_files.bring_to(images, channels, body)
            features |= atlas.locate(patches, grid)
            overlay = Overlay.of(scans[0], grid, atlas.at) if scans else None
        regions, counts = diagnostic_regions(images, patches, atlas, body)
        lesions = _lesion_table(prediction, truth)
        return cls(stored.grid, lesions, features | regions, {**cells, **counts}, overlay)


def _lesion_table(prediction: Prediction, truth: Truth | None) -> Table:
    table = join([prediction.lesion_table(index) for index in range(len(prediction.lesions))])
    return table | (truth.quality_of(prediction.lesions) if truth else {})
