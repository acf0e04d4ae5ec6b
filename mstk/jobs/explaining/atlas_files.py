"""An atlas with its template, brought to each scan."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from numpy.typing import NDArray

from mstk.cases.channels import likeliest_t1
from mstk.cases.images import CaseImages
from mstk.cases.region_names import read_region_names
from mstk.cases.sheets import Cell
from mstk.errors import InputError
from mstk.explain.atlas import Atlas
from mstk.explain.location import Body
from mstk.extras import require_extra
from mstk.images.formats import open_image
from mstk.images.geometry import Grid
from mstk.images.labels import LabelMap

if TYPE_CHECKING:
    from mstk.images.heads import Head

logger = logging.getLogger(__name__)

ATLAS_COLUMNS = ("atlas_fit", "registration_agreement")
_LEAST_FIT, _USUAL_FIT = 0.4, 0.85


@dataclass(frozen=True, eq=False)
class AtlasFiles:
    """Without a `template`, the atlas is taken to lie where its header says in every scan."""

    atlas: Atlas
    template: "Head | None"

    @classmethod
    def read(cls, image: Path, names: Path | None, template: Path | None) -> Self:
        values, grid = read_volume(image, "the label image, such as FSL's maxprob one")
        labels = LabelMap.from_image(values, image, most=2**32 - 1)
        atlas = Atlas.of(labels, grid, read_region_names(names, labels.values) if names else {})
        if template is None:
            return cls(atlas, None)
        require_extra("SimpleITK", "--template")
        from mstk.images.heads import Head

        values, grid = read_volume(template, "one scan")
        head = Head.of(values, grid, template)
        body = Body.find(None, [head.values], head.grid.spacing_mm())
        if not atlas.fit(body, head.grid) >= _USUAL_FIT:
            raise InputError(f"{image} does not lie in {template}. Give the atlas's own template.")
        return cls(atlas, head)

    def bring_to(
        self, images: CaseImages, channels: Mapping[str, NDArray], body: Body | None
    ) -> tuple[Atlas, dict[str, Cell]]:
        """The atlas in a scan's space, and the `ATLAS_COLUMNS` that say how well it fits."""
        atlas, agreement = self.atlas, None
        if self.template:
            from mstk.images.heads import Head
            from mstk.images.registration import register

            name = likeliest_t1(channels)
            scan = Head.of(channels[name], images.grid, images.case.path(name))
            found = register(self.template, scan)
            atlas, agreement = atlas.moved(found.motion), found.agreement
        fit = atlas.fit(body, images.grid)
        fault = f"the atlas and the scan's tissue coincide to only {fit:.0%}."
        advice = "Check the scan and its roi." if self.template else "Register it with --template."
        if fit < _LEAST_FIT:
            raise InputError(f"{fault} {advice}")
        if fit < _USUAL_FIT:
            logger.warning("%s: %s Its regions are unreliable. %s", images.case.id, fault, advice)
        return atlas, dict(zip(ATLAS_COLUMNS, (fit, agreement), strict=True))


def read_volume(path: Path, wanted: str) -> tuple[NDArray, Grid]:
    """An image of one volume on its own grid. An error asks for what is `wanted`."""
    file = open_image(path)
    if file.volumes > 1:
        raise InputError(f"{path} holds {file.volumes} volumes. Give {wanted}.")
    file.check()
    return file.read(), file.grid
