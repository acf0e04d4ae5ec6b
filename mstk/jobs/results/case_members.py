"""A case's members or probability map as an ensemble, whichever program saved them."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mstk.cases.images import CaseImages
from mstk.cases.members import member_files
from mstk.cases.table import MASK_COLUMNS, Case
from mstk.config.model import class_count
from mstk.errors import InputError, some_of
from mstk.images import logits, nnunet
from mstk.images.archives import Archive, is_archive
from mstk.images.formats import open_image
from mstk.images.geometry import Grid
from mstk.images.limits import check_ensemble
from mstk.images.probabilities import as_probabilities, foreground, is_softmax
from mstk.images.published import PublishedFile, is_published
from mstk.parallel import in_parallel
from mstk.uncertainty.ensemble import Ensemble

logger = logging.getLogger(__name__)


class Source(Protocol):
    """Files whose headers have been checked. They are read onto the grid of `images`."""

    @property
    def images(self) -> CaseImages: ...

    @property
    def paths(self) -> Sequence[Path]: ...

    def count_classes(self) -> int:
        """The number of foreground classes."""

    def read(self, classes: int) -> Ensemble:
        """The members, which must have that many classes."""


def open_source(
    case: Case, column: str, channels: Sequence[str], images: CaseImages | None = None
) -> Source:
    """Check the `members` or `probability` of a case.

    They are read onto the grid of `images`, or else of the case's scan, or else onto their own.
    """
    if not case.has(column):
        raise InputError(f"it has no {column}. Predict it again, or fill in its '{column}' column.")
    paths = member_files(case, column)
    if len({is_archive(path) for path in paths}) > 1:
        raise InputError(f"{some_of(paths)} are files of several kinds. Narrow the pattern.")
    if paths[0].suffix == logits.SUFFIX:
        _require_alone(paths, column)
        return StoredLogits(CaseImages(case, logits.read_grid(paths[0]), paths[0]), paths)
    scans = list(filter(case.has, channels))[:1]
    if is_archive(paths[0]) and is_published(archive := Archive.open(paths[0])):
        _require_alone(paths, column)
        file = PublishedFile.open(archive)
        images = CaseImages(case, file.grid, paths[0])
        images.check(scans)
        return _Published(images, paths, file)
    if images is None and scans:
        images = CaseImages.on_grid_of(case, scans[0])
    if not is_archive(paths[0]):
        images = images or CaseImages(case, open_image(paths[0]).grid, paths[0])
        one_image = column == "members" and not case.is_pattern(column)
        return _ImageFiles.open(images, paths, one_image=one_image)
    return _NnUnetFolds.open(case, paths, channels, images)


@dataclass(frozen=True)
class StoredLogits:
    """The members that `mstk predict` wrote."""

    images: CaseImages
    paths: Sequence[Path]

    def count_classes(self) -> int:
        return class_count(logits.read_outputs(self.images.reference))

    def read(self, classes: int) -> Ensemble:
        _require_classes(self, classes)
        stored = logits.MemberLogits.read(self.images.reference).enlarged()
        return Ensemble.from_logits(stored.support, stored.logits)


@dataclass(frozen=True)
class _Published:
    images: CaseImages
    paths: Sequence[Path]
    file: PublishedFile

    def count_classes(self) -> int:
        return class_count(self.file.outputs)

    def read(self, classes: int) -> Ensemble:
        _require_classes(self, classes)
        brain, values = self.file.read_outputs()
        if self.file.has_logits:
            return Ensemble.from_logits(brain, values)
        return Ensemble(brain, as_probabilities(values, self.images.reference))


@dataclass(frozen=True)
class _ImageFiles:
    """`one_image` has a volume per member. Otherwise each file is a member with one per class."""

    images: CaseImages
    paths: Sequence[Path]
    volumes: int
    one_image: bool

    @classmethod
    def open(cls, images: CaseImages, paths: Sequence[Path], *, one_image: bool) -> Source:
        volumes = open_image(paths[0]).volumes
        check_ensemble(images.grid, *((volumes, 1) if one_image else (len(paths), volumes)))
        for path in paths:
            images.open(path, volumes=volumes).check()
        return cls(images, paths, volumes, one_image)

    def count_classes(self) -> int:
        if self.one_image or self.volumes == 1:
            return 1
        return len(foreground(self.images.probabilities(self.paths[0]), self.paths[0]))

    def read(self, classes: int) -> Ensemble:
        if not self.one_image:
            return Ensemble.from_volumes(
                in_parallel(
                    lambda path: foreground(self.images.probabilities(path), path, classes),
                    self.paths,
                )
            )
        _require_classes(self, classes)
        volumes = self.images.probabilities(self.paths[0])
        if is_softmax(volumes):
            raise InputError(
                f"The volumes of {self.paths[0]} add up to 1, so they are the classes of one "
                "member. Give a pattern that matches such a file for each member."
            )
        return Ensemble.from_volumes(volumes[:, None])


@dataclass(frozen=True)
class _NnUnetFolds:
    """The axes of the files are those of `scan`."""

    images: CaseImages
    paths: Sequence[Path]
    scan: Grid

    @classmethod
    def open(
        cls, case: Case, paths: Sequence[Path], channels: Sequence[str], images: CaseImages | None
    ) -> Source:
        archives = [Archive.open(path) for path in paths]
        if len(set(map(nnunet.read_shape, archives))) > 1:
            raise InputError(f"{some_of(paths)} differ in shape. Give the folds of one scan.")
        reference = next(filter(None, map(nnunet.find_mask, paths)), None)
        reference = reference or _own_image(case, channels, paths[0])
        scan = (images.open(reference) if images else open_image(reference)).grid
        nnunet.orientations(archives[0], scan)
        check_ensemble(scan, len(paths), nnunet.read_shape(archives[0])[0])
        return cls(images or CaseImages(case, scan, reference), paths, scan)

    def count_classes(self) -> int:
        return class_count(nnunet.read_shape(Archive.open(self.paths[0]))[0])

    def read(self, classes: int) -> Ensemble:
        _require_classes(self, classes)
        return Ensemble.from_volumes(
            [
                [self.scan.store_like(self.images.grid, volume) for volume in fold]
                for fold in nnunet.read_folds(self.paths, self.scan)
            ]
        )


def warn_of_uneven_members(counts: Mapping[str, int]) -> None:
    """Name the cases, by id, whose number of members is not the usual one: a file may be lost."""
    usual = statistics.mode(sorted(counts.values(), reverse=True) or [0])
    if odd := [f"{name} has {count}" for name, count in counts.items() if count != usual]:
        logger.warning(
            "Most cases have %d member(s), but %s. Their uncertainties do not compare, and what "
            "some cases lack is not pooled.",
            *(usual, some_of(odd)),
        )


def _own_image(case: Case, channels: Sequence[str], archive: Path) -> Path:
    """The image that stands in for nnU-Net's mask, to say where an archive's voxels lie."""
    columns = [name for name in (*channels, "prediction", *MASK_COLUMNS) if case.has(name)]
    if not columns:
        raise InputError(
            f"{archive} does not say where its voxels lie. Keep nnU-Net's mask beside it, or add "
            "the scan to the table."
        )
    logger.warning(
        "%s: nnU-Net's mask is not beside %s, so its axes cannot be checked. They are taken to be "
        "those of %s in reverse.",
        *(case.id, archive, case.path(columns[0])),
    )
    return case.path(columns[0])


def _require_alone(paths: Sequence[Path], column: str) -> None:
    if len(paths) > 1 or column != "members":
        raise InputError(f"{paths[0]} holds a whole ensemble. Name it alone, as 'members'.")


def _require_classes(source: Source, classes: int) -> None:
    if (found := source.count_classes()) != classes:
        raise InputError(
            f"{source.paths[0]} holds {found} class(es) besides the background, "
            f"not {classes}. Give every case the same classes."
        )
