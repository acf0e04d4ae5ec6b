"""Gathers what one scan's page shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.measured import Measured
from mstk.arrays.tables import Table, select
from mstk.cases.images import CaseImages
from mstk.config.run import Run
from mstk.jobs.common.outputs import TRAINED_COLUMN, WARNING_COLUMN
from mstk.jobs.reporting.companions import Companions
from mstk.jobs.reporting.shown_scan import ShownScan
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.results.lesion_rows import centroids_mm, patches_on
from mstk.lesions.components import Lesions
from mstk.radiomics.patches import Patches
from mstk.report.content import DOUBTFUL_DDU, Finding, Scan, ScanPage
from mstk.report.thumbnails import focal_voxels, thumbnails
from mstk.report.viewer import positions
from mstk.uncertainty.candidates import support

_MOST_CANDIDATES, _MOST_THUMBNAILS = 300, 1000
_DIFFERING_DDU = 0.3
_SIDES = {
    "location_left_right": (0.06, "left", "midline", "right"),
    "location_back_front": (1 / 3, "back", "", "front"),
    "location_bottom_top": (1 / 3, "lower", "", "upper"),
}
_TRUTHS = {"TP": "true", "partial": "barely touches the truth", "FP": "not in the truth"}


@dataclass(frozen=True, eq=False)
class ScanContent:
    """A case as it is `stored` and `measured`, and as it is `shown`."""

    stored: CaseImages
    run: Run
    measured: Measured
    truth: Truth | None
    shown: ShownScan
    companions: Companions

    def summary(self, file: str, fingerprint: str, covariates: Mapping[str, str]) -> Scan:
        voxel_ml, lesions = self.stored.grid.voxel_volume_mm3 / 1000, self.measured.lesions
        patient = self.measured.patient.columns(voxel_ml=voxel_ml)
        noted = self.stored.case.cells if self.run.networks else {}
        return Scan(
            id=self.stored.case.id,
            file=file,
            fingerprint=fingerprint,
            members=len(self.measured.ensemble),
            psu=patient["psu"],
            lesion_count=len(lesions["lesion"]),
            lesion_count_sd=patient["lesion_count_sd"],
            volume_ml=int(lesions["voxels"].sum()) * voxel_ml,
            volume_sd_ml=patient["lesion_volume_sd_ml"],
            doubtful_count=int((lesions["ddu"] >= DOUBTFUL_DDU).sum()),
            candidate_count=len(self.measured.candidate_order),
            warning=noted.get(WARNING_COLUMN, ""),
            is_learned=noted.get(TRAINED_COLUMN) == "yes",
            covariates=covariates,
        )

    def page(self, scan: Scan) -> ScanPage:
        measured, lesions = self.measured, self.measured.lesions
        found = [support(s.lesions, [m.voxels for m in s.members]) for s in measured.segmentations]
        lesions |= {"number": lesions["lesion"], "support": np.concatenate(found)}
        by_doubt = np.lexsort((-lesions["mean_eoe"], -np.nan_to_num(lesions["ddu"])))
        candidates = measured.candidates | {"number": measured.candidates["candidate"]}
        by_support = measured.candidate_order[:_MOST_CANDIDATES]
        misses = [each.lesions for each in measured.candidates_per_class]
        return ScanPage(
            scan,
            self.shown.viewer(),
            self._findings(measured.lesions_per_class, by_doubt, select(lesions, by_doubt)),
            self._findings(misses, by_support, select(candidates, np.arange(len(by_support)))),
            self.shown.plane.sides,
            [each.name for each in self.run.classes],
        )

    def _findings(self, classes: Sequence[Lesions], order: NDArray, table: Table) -> list[Finding]:
        """`table` has a row for each of the lesions in `order`."""
        shown, grid, unknown = self.shown, self.stored.grid, np.full(len(order), math.nan)
        patches = patches_on(shown.grid, classes, grid).select(order)
        focus, scan = focal_voxels(patches, shown.plane), next(iter(shown.channels.values()))
        pictures = thumbnails(patches, focus, shown.plane, scan, shown.members)
        places, centroids = self._places(patches), centroids_mm(table, grid).tolist()
        at, first, last = (
            positions(voxels, shown.box, shown.grid.shape, shown.plane).round(5).tolist()
            for voxels in (focus, patches.boxes[0] - 1, np.add(*patches.boxes))
        )
        types = self.truth.quality_of(classes)["type"][order] if self.truth else [""] * len(order)
        findings = []
        for row, number in enumerate(table["number"].tolist()):
            key = (self.stored.case.id, str(number) if "lesion" in table else "")
            ddu, found_by = table.get("ddu", unknown)[row], int(table["support"][row])
            findings.append(
                Finding(
                    number=number,
                    class_name=self.run.classes[table["class"][row] - 1].name,
                    volume_mm3=table["voxels"][row] * grid.voxel_volume_mm3,
                    place=", ".join(filter(None, (places[row], self.companions.regions.get(key)))),
                    centroid_mm=tuple(centroids[row]),
                    position=at[row],
                    corners=first[row] + last[row],
                    thumbnail=next(pictures) if row < _MOST_THUMBNAILS else None,
                    support=found_by,
                    ddu=ddu,
                    p_false=table.get("p_false", unknown)[row],
                    mean_probability=table.get("mean_probability", unknown)[row],
                    truth=_TRUTHS.get(types[row], ""),
                    outlines_differ=ddu >= _DIFFERING_DDU
                    and found_by == len(self.measured.ensemble),
                    reasons=self.companions.reasons.get(key, ""),
                )
            )
        return findings

    def _places(self, patches: Patches) -> list[str]:
        """Words for where each lesion lies, along the axes that hold the whole brain."""
        if not self.shown.body:
            return [""] * len(patches)
        position, words = self.shown.body.positions(patches), []
        for axis, (name, (limit, *sides)) in enumerate(_SIDES.items()):
            side = 1 + (position[name] > limit).astype(int) - (position[name] < -limit)
            words.append(np.array(sides if self.shown.body.is_whole(axis) else [""] * 3)[side])
        return [" ".join(filter(None, each)) for each in zip(*words, strict=True)]
