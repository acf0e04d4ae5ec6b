"""A recipe's chain of transforms, from a prepared scan to a training patch."""

from monai.transforms import Compose, OneOf

from mstk.config.recipe import Recipe
from mstk.transforms.intensity import RandShiftScaled
from mstk.transforms.patches import ListCentresd, RandPatchd
from mstk.transforms.spatial import RandFlipTurnd, RandWarpd


def training_transform(recipe: Recipe) -> Compose:
    """Cut a patch and augment it. A 2D network's patches are one slice thick."""
    dims, patches, amounts = recipe.network.spatial_dims, recipe.patches, recipe.augmentation
    size, block = ((side,) * dims + (1,) * (3 - dims) for side in (patches.size, patches.block))
    basic = [
        RandShiftScaled(
            amounts.intensity_shift, amounts.intensity_scale, amounts.intensity_probability
        ),
        RandFlipTurnd(dims, amounts.flip_probability, amounts.turn_probability),
    ]
    affine = RandWarpd(dims, amounts.rotation_degrees, amounts.zoom)
    shares = [amounts.basic_share, amounts.affine_share]
    return Compose(
        [
            ListCentresd(size),
            RandPatchd(size, block, patches.lesion_share),
            OneOf([Compose(basic), affine, Compose([])], [*shares, max(1 - sum(shares), 0)]),
        ]
    )
