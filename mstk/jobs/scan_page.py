"""Gathers what one scan's page shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.measured import Measured
from mstk.arrays.tables import Table, against_truth, join, select
from mstk.cases.images import CaseImages, scan_support
from mstk.config.run import Run
from mstk.explain.location import Body
from mstk.images.geometry import Box, Grid, bounding_box
from mstk.jobs.case_truth import Truth
from mstk.jobs.companions import Companions
from mstk.jobs.lesion_rows import centroids_mm, patches_on
from mstk.lesions.components import Lesions
from mstk.radiomics.patches import Patches
from mstk.report.content import DOUBTFUL_DDU, Finding, Scan, ScanPage
from mstk.report.display import COLOUR_CHANNELS, Plane, Window
from mstk.report.thumbnails import MOST_OUTLINES, focal_voxels, thumbnails
from mstk.report.viewer import Viewer, positions
from mstk.uncertainty.candidates import support
from mstk.uncertainty.voxel import entropy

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
    """A case as it is stored. The page shows it in RAS order, and a photograph as it is."""

    stored: CaseImages
    run: Run
    measured: Measured
    truth: Truth | None
    channels: Sequence[str]
    companions: Companions

    def summary(self, file: str, fingerprint: str, covariates: Mapping[str, str]) -> Scan:
        voxel_ml, lesions = self.stored.grid.voxel_volume_mm3 / 1000, self._lesions
        patient = self.measured.patient.columns(voxel_ml=voxel_ml)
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
            warning=self.stored.case.cells.get("warning", ""),
            covariates=covariates,
        )

    def page(self, scan: Scan) -> ScanPage:
        measured, lesions = self.measured, dict(self._lesions)
        found = [support(s.lesions, [m.voxels for m in s.members]) for s in measured.segmentations]
        lesions |= {"number": lesions["lesion"], "support": np.concatenate(found)}
        by_doubt = np.lexsort((-lesions["mean_eoe"], -np.nan_to_num(lesions["ddu"])))
        candidates = measured.candidates | {"number": measured.candidates["candidate"]}
        by_support = measured.candidate_order[:_MOST_CANDIDATES]
        misses = [each.lesions for each in measured.candidates_per_class]
        return ScanPage(
            scan,
            self._viewer(),
            self._findings(measured.lesions_per_class, by_doubt, select(lesions, by_doubt)),
            self._findings(misses, by_support, select(candidates, np.arange(len(by_support)))),
            self._plane.sides,
            len(self.run.classes) > 1,
        )

    def _findings(self, classes: Sequence[Lesions], order: NDArray, table: Table) -> list[Finding]:
        """`table` has a row for each of the lesions in `order`."""
        patches, grid = (
            patches_on(self._grid, classes, self.stored.grid).select(order),
            self.stored.grid,
        )
        focus, unknown = focal_voxels(patches, self._plane), np.full(len(order), math.nan)
        pictures = thumbnails(patches, focus, self._plane, self._pixels[0][1], self._members)
        places, centroids = self._places(patches), centroids_mm(table, grid).tolist()
        at, types = positions(focus, self._box, self._plane).round(5).tolist(), [""] * len(order)
        if self.truth:
            pairs = zip(classes, self.truth.lesions, strict=True)
            types = join([against_truth(*pair, self.truth.ignore) for pair in pairs])["type"][order]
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
        """Words for where in the brain each lesion lies."""
        if self._plane.is_photograph or not self._body:
            return [""] * len(patches)
        position, words = self._body.positions(patches), []
        for name, (limit, *sides) in _SIDES.items():
            side = 1 + (position[name] > limit).astype(int) - (position[name] < -limit)
            words.append(np.array(sides)[side])
        return [" ".join(filter(None, each)) for each in zip(*words, strict=True)]

    def _viewer(self) -> Viewer:
        measured, ensemble = self.measured, self.measured.ensemble
        most_entropy = math.log(len(ensemble.mean) + 1)
        maps = {
            "probability": ensemble.paint(_bytes(ensemble.mean.sum(axis=0))),
            "uncertainty": ensemble.paint(_bytes(entropy(ensemble.mean) / most_entropy)),
        }
        masks: Table = {"truth": self.truth.numbers} if self.truth else {}
        masks |= {"candidates": measured.candidate_numbers()} if len(ensemble) > 1 else {}
        masks["mask"] = measured.mask()
        overlays = {name: self._turned(each)[self._box] for name, each in maps.items()}
        overlays |= {k: (self._turned(v)[self._box] != 0) * np.uint8(255) for k, v in masks.items()}
        scans = {name: pixels[self._box] for name, pixels in self._pixels}
        if 1 in self._grid.shape:
            return Viewer.of_slice(scans, overlays, self._grid.spacing_mm(), self._plane)
        return Viewer.of_volumes(scans, overlays, self._grid.spacing_mm())

    def _turned(self, volume: NDArray) -> NDArray:
        return self.stored.grid.store_like(self._grid, volume)

    @cached_property
    def _lesions(self) -> Table:
        return self.measured.lesions

    @cached_property
    def _is_photograph(self) -> bool:
        return self.stored.grid.shape[2] == 1 and sorted(self.channels) == sorted(COLOUR_CHANNELS)

    @cached_property
    def _grid(self) -> Grid:
        return self.stored.grid if self._is_photograph else self.stored.grid.turned("RAS")

    @cached_property
    def _plane(self) -> Plane:
        if self._is_photograph:
            return Plane(2, is_photograph=True)
        return Plane.of(self._grid.shape, self._grid.spacing_mm().tolist())

    @cached_property
    def _images(self) -> CaseImages:
        return CaseImages(self.stored.case, self._grid, self.stored.reference)

    @cached_property
    def _scans(self) -> dict[str, NDArray]:
        return dict(zip(self.channels, self._images.channels(self.channels), strict=True))

    @cached_property
    def _body(self) -> Body | None:
        roi = self._images.optional_mask("roi")
        return Body.find(roi, list(self._scans.values()), self._grid.spacing_mm())

    @cached_property
    def _pixels(self) -> list[tuple[str, NDArray[np.uint8]]]:
        """The channels as bytes. Without any, the probability stands in."""
        if self._is_photograph:
            colours = np.stack([self._scans[name] for name in COLOUR_CHANNELS], axis=-1)
            return [("photograph", Window(0, colours.max()).grey(colours))]
        if not self._scans:
            ensemble = self.measured.ensemble
            return [
                ("probability", self._turned(ensemble.paint(_bytes(ensemble.mean.sum(axis=0)))))
            ]
        return [(name, Window.of(scan).grey(scan)) for name, scan in self._scans.items()]

    @cached_property
    def _members(self) -> NDArray[np.uint16]:
        """A bit for each of the first members, which is set where it draws any lesion."""
        bits = np.zeros(self.stored.grid.shape, np.uint16, order="F")
        for each in self.measured.segmentations if len(self.measured.ensemble) > 1 else ():
            for bit, member in enumerate(each.members[:MOST_OUTLINES]):
                bits[member.coordinates] |= 1 << bit
        return self._turned(bits)

    @cached_property
    def _box(self) -> Box:
        """What the viewer shows: the scan without its empty margins, and every lesion."""
        if 1 in self._grid.shape or not self._scans:
            return tuple(slice(0, side) for side in self._grid.shape)
        shown = scan_support([pixels for _, pixels in self._pixels])
        for each in (self.measured.mask(), self.measured.candidate_numbers()):
            shown |= self._turned(each) != 0
        return bounding_box(shown)


def _bytes(shares: NDArray) -> NDArray[np.uint8]:
    return np.clip(shares * 255 + 0.5, 0, 255).astype(np.uint8)
