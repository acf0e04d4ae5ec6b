"""A recipe's chain of transforms, from a prepared scan to a training patch."""

from collections.abc import Sequence

import torch
from monai.transforms import Compose, OneOf, Transform

from mstk.config.recipe import Recipe
from mstk.transforms.base import CONTRAST, IMAGE, LABEL, NEGATIVES, Sample, TrainingScan
from mstk.transforms.contrast import Appearance, RandContrastd
from mstk.transforms.implants import RandImplantd
from mstk.transforms.intensity import RandFieldNoised, RandShiftScaled
from mstk.transforms.mosaics import LabelOneSliced, RandMosaicd
from mstk.transforms.pasting import Piece, RandPasted, cut_pieces
from mstk.transforms.patches import ListCentresd, RandPatchd
from mstk.transforms.slices import RandSlicePatchd
from mstk.transforms.spatial import RandFlipTurnd, RandWarpd
from mstk.transforms.stains import RandPatchStainsd
from mstk.transforms.tone import RandToned


class Pipeline:
    """The `samples` and transforms for some scans, each a `TrainingScan` or its fields.

    All that it knows of lesions comes from these scans, so a fold learns nothing of another's.
    """

    def __init__(self, given: Sequence[tuple], recipe: Recipe) -> None:
        self._recipe, whole = recipe, [TrainingScan(*each) for each in given]
        scans = [(each.image, each.numbers) for each in whole]
        self._channels = len(scans[0][0]) - recipe.preprocessing.depth
        self.appearance = Appearance.of(scans, recipe) if recipe.contrast.used else None
        self.samples: list[Sample] = [
            {IMAGE: s.image, LABEL: s.numbers[None], NEGATIVES: s.negatives} for s in whole
        ]
        self._pieces: list[Piece] = []
        for index, contrast in enumerate(self.appearance.of_scans if self.appearance else ()):
            image, numbers = scans[index]
            self.samples[index] = {**self.samples[index], CONTRAST: float(contrast)}
            self._pieces += cut_pieces(image[: self._channels], numbers == 1, contrast, recipe)

    def transform(self, device: torch.device | None = None) -> Compose:
        """Cuts a patch and augments it, with a random state of its own.

        Warps, bias fields and noise are computed on `device`, unless a later step needs an array.
        """
        recipe, amounts = self._recipe, self._recipe.augmentation
        device = None if recipe.slices.used or recipe.network.name == "slab" else device
        dims = recipe.network.spatial_dims
        whole = RandMosaicd if recipe.patches.mosaic else RandPatchd
        cut = RandSlicePatchd(recipe) if recipe.slices.used else whole(recipe)
        mirror_axes = [] if recipe.slices.used else recipe.mirror_axes  # Those are cut mirrored.
        chain: list[Transform] = [ListCentresd(recipe, self.appearance), cut]
        if recipe.stains.colours:
            chain.append(RandPatchStainsd(recipe))
        if self.appearance:
            chain.append(RandPasted(self._pieces, self.appearance, recipe))
            chain.append(RandContrastd(self.appearance, recipe.contrast.tissue_factors))
        if recipe.implants.probability:
            chain.append(RandImplantd(recipe))
        basic = [
            RandShiftScaled(
                self._channels,
                amounts.intensity_shift,
                amounts.intensity_scale,
                amounts.intensity_probability,
            ),
            RandFlipTurnd(dims, mirror_axes, amounts.flip_probability, amounts.turn_probability),
        ]
        affine = RandWarpd(
            recipe.volume_spacing[:dims], amounts.rotation_degrees, amounts.zoom, device
        )
        shares = [amounts.basic_share, amounts.affine_share]
        either = OneOf([Compose(basic), affine, Compose([])], [*shares, max(1 - sum(shares), 0)])
        chain.append(either)
        if amounts.bias_field or amounts.noise:
            chain.append(RandFieldNoised(self._channels, amounts.bias_field, amounts.noise, device))
        if recipe.slices.used:
            chain.append(RandToned(self._channels, recipe.slices))
        if recipe.network.name == "slab":
            chain.append(LabelOneSliced())
        return Compose(chain)
