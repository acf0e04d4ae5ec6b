"""The regions that the diagnosis of MS asks about: by the ventricles, by the cortex, or below."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mstk.arrays.tables import Table
from mstk.errors import InputError, some_of
from mstk.explain.atlas import Atlas
from mstk.images.geometry import Grid
from mstk.images.labels import LabelMap, is_binary
from mstk.radiomics.patches import Patches

REGION, SOURCE = "diagnostic_region", "diagnostic_region_source"
REGIONS = ("periventricular", "juxtacortical", "infratentorial", "other")
COUNT_COLUMNS = tuple(f"{name}_count" for name in REGIONS)
# Voxels touch if their centres lie within a voxel's diagonal. Finer scans are not held to less
# than 1 mm ones, and between thicker slices than 3 mm there is too much that neither shows.
_TOUCHING_MM = (1.8, 3.05)
_MOST_VENTRICLES_ML, _KNOWN_SHARE = 400, 0.95


class Structure(IntEnum):
    """In the order of the `REGIONS` that they define."""

    VENTRICLES, CORTEX, INFRATENTORIAL, OTHER = range(4)


# FreeSurferColorLUT.txt, which SynthSeg, SAMSEG and FastSurfer share
_FREESURFER = {
    Structure.VENTRICLES: {4, 5, 31, 43, 44, 63},  # the lateral ones, with their choroid plexus
    Structure.CORTEX: {3, 42, *range(1000, 1036), *range(2000, 2036)}
    | {*range(11100, 11176), *range(12100, 12176)},
    Structure.INFRATENTORIAL: {6, 7, 8, 15, 16, 45, 46, 47, 173, 174, 175, 178},
    Structure.OTHER: {2, 10, 11, 12, 13, 14, 17, 18, 24, 25, 26, 28, 30, 41, 57, 58, 60, 62, 72, 85}
    | {99, 165, 258, 259, 5001, 5002, *range(49, 55), *range(77, 83), *range(251, 256)}
    | {*range(3000, 3036), *range(4000, 4036)},
}
_NAMES = {  # The first that is found in a name decides.
    Structure.VENTRICLES: r"lat(eral)? ?vent(ric|\b)|ventricle lateral",
    Structure.INFRATENTORIAL: r"cerebell|cerebelum|verm(al|is)|brain ?stem|\bpons\b|\bmedulla\b"
    r"|midbrain|(fourth|4th) ?vent",
    Structure.OTHER: r"white|\bwm\b|tract|fascic|bundle|thalam|nucle|amygdala",
    Structure.CORTEX: r"cortex|\bctx\b|gyrus|frontal|temporal|parietal|occipital|cingul|insula"
    r"|cuneus|central|fusiform|lingual|calcarine|entorhinal|parahippo|\bpars\b|supramarginal"
    r"|angular|rolandic|opercul|motor area|heschl|planum|rectus|olfactory",
}


@dataclass(frozen=True, eq=False)
class Anatomy:
    """An `atlas`, and the `structures` that its regions belong to, with no region first."""

    atlas: Atlas
    structures: NDArray[np.intp]

    @classmethod
    def of_labels(cls, labels: LabelMap, grid: Grid) -> Self:
        """From a scan's own FreeSurfer labels, or from a mask of its ventricles alone."""
        flat = labels.labels.ravel(order="K")
        values, voxels = np.unique(flat[flat != 0], return_counts=True)
        if is_binary(labels.values):
            if not 0 < (ml := voxels.sum() * grid.voxel_volume_mm3 / 1000) <= _MOST_VENTRICLES_ML:
                raise InputError(
                    f"{labels.source} marks {ml:.0f} ml, so it is no mask of the ventricles. Give "
                    "one, or the labels of FreeSurfer or SynthSeg."
                )
            return cls._of(Atlas.of(labels, grid, {}), [Structure.VENTRICLES] * len(values))
        known = {value: kind for kind, listed in _FREESURFER.items() for value in listed}
        is_known = np.isin(values, list(known))
        if voxels[is_known].sum() < _KNOWN_SHARE * voxels.sum() or not labels.values & {4, 43}:
            raise InputError(
                f"{labels.source} has the labels {some_of(values)}, which are not FreeSurfer's or "
                "SynthSeg's. Give those, a mask of the ventricles, or an --atlas with its names."
            )
        structures = [known.get(value, Structure.OTHER) for value in values.tolist()]
        return cls._of(Atlas.of(labels, grid, {}), structures)

    @classmethod
    def of_atlas(cls, atlas: Atlas) -> Self | None:
        """From the regions' names. None unless they include the lateral ventricles."""

        def structure(name: str) -> Structure:
            words = " ".join(re.findall(r"[a-z0-9]+", name.lower()))
            found = (kind for kind, pattern in _NAMES.items() if re.search(pattern, words))
            return next(found, Structure.OTHER)

        structures = list(map(structure, atlas.names))
        return cls._of(atlas, structures) if Structure.VENTRICLES in structures else None

    @classmethod
    def _of(cls, atlas: Atlas, structures: list[Structure]) -> Self:
        return cls(atlas, np.array([Structure.OTHER, *structures], np.intp))

    @property
    def is_whole(self) -> bool:
        """Whether it has more than the ventricles."""
        return bool(self.structures[1:].any())

    def locate(self, patches: Patches, grid: Grid) -> Table:
        """Each lesion's region, and its distances from the ventricles and the cortex.

        It is infratentorial if most of it is, or if those structures surround it. Otherwise the
        ventricles come before the cortex.
        """
        points = grid.to_world(patches.indices.T)
        inside = self.structures[self.atlas.at(points)]
        of_voxel, gaps_mm = self.structures.astype(np.uint8)[self.atlas.regions], {}
        for kind in (Structure.VENTRICLES, Structure.CORTEX, Structure.INFRATENTORIAL):
            gaps = _gaps_mm(points, self.atlas.grid.to_world(np.argwhere(of_voxel == kind)))
            gaps_mm[kind] = patches.reduce(np.minimum, np.where(inside == kind, 0, gaps))
        reach = np.clip(np.linalg.norm(grid.spacing_mm()), *_TOUCHING_MM)
        ventricles, cortex, below = (gaps <= reach for gaps in gaps_mm.values())
        # FreeSurfer may give a lesion a label of its own, or none.
        below = (patches.mean(inside == Structure.INFRATENTORIAL) > 0.5) | (
            below & ~ventricles & ~cortex
        )
        kinds = [Structure.INFRATENTORIAL, Structure.VENTRICLES, Structure.CORTEX]
        chosen = np.select([below, ventricles, cortex], kinds, Structure.OTHER)
        return {
            REGION: np.array(REGIONS)[chosen],
            "ventricle_distance_mm": gaps_mm[Structure.VENTRICLES],
            "cortex_distance_mm": gaps_mm[Structure.CORTEX],
        }

    def counts(self, regions: NDArray[np.str_]) -> dict[str, int | None]:
        """The `COUNT_COLUMNS`. A region whose structure is not labelled has no count, and not 0."""
        return {
            column: int(np.count_nonzero(regions == name)) if kind in self.structures else None
            for column, name, kind in zip(COUNT_COLUMNS, REGIONS, Structure, strict=True)
        }


def _gaps_mm(points: NDArray, targets: NDArray) -> NDArray[np.float64]:
    if not len(targets):
        return np.full(len(points), np.nan)
    return KDTree(targets, balanced_tree=False, compact_nodes=False).query(points)[0]
