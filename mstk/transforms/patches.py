"""Cuts training patches out of scans."""

from collections.abc import Sequence

import numpy as np
from monai.transforms import MapTransform

from mstk.transforms.base import IMAGE, LABEL, RandomTransformd, Sample
from mstk.transforms.prepare import IGNORED

_CENTRES = "centres"
_MOST_CENTRES = 200_000


class ListCentresd(MapTransform):
    """Pads a scan to at least `size`, and lists the voxels on which `RandPatchd` may centre.

    Each class has a list, and so has the rest of the scan. `CacheDataset` does this once.
    """

    def __init__(self, size: Sequence[int]) -> None:
        super().__init__((IMAGE, LABEL))
        self.size = size

    def __call__(self, data: Sample) -> Sample:
        image, label = data[IMAGE], data[LABEL]
        missing = np.maximum(np.subtract(self.size, label.shape[1:]), 0)
        if missing.any():
            padding = [(0, 0), *((side // 2, side - side // 2) for side in missing)]
            image, label = np.pad(image, padding), np.pad(label, padding)
        numbers = label[0]
        classes = np.unique(numbers[(numbers > 0) & (numbers != IGNORED)])
        masks = [(numbers == 0) & image.any(axis=0), *(numbers == number for number in classes)]
        # A copy, so that the cache does not hold on to the whole list.
        centres = [
            voxels[:: len(voxels) // _MOST_CENTRES + 1].copy()
            for voxels in map(np.flatnonzero, masks)
        ]
        return {IMAGE: image, LABEL: label, _CENTRES: centres}


class RandPatchd(RandomTransformd):
    """Centres a block on a voxel, and cuts a patch from anywhere in the block.

    The voxel is a lesion's with probability `lesion_share`, from each class equally often.
    """

    def __init__(self, size: Sequence[int], block: Sequence[int], lesion_share: float) -> None:
        super().__init__()
        self.size, self.block, self.lesion_share = np.array(size), np.array(block), lesion_share

    def __call__(self, data: Sample) -> Sample:
        shape = data[LABEL].shape[1:]
        voxels, *classes = data[_CENTRES]
        if classes and (self.R.random() < self.lesion_share or not len(voxels)):
            voxels = classes[self.R.randint(len(classes))]
        centre = np.unravel_index(voxels[self.R.randint(len(voxels))] if len(voxels) else 0, shape)
        block = np.clip(self.block, self.size, shape)
        block_start = np.clip(centre - block // 2, 0, shape - block)
        start = block_start + self.R.randint(block - self.size + 1)
        cut = (slice(None), *map(slice, start, start + self.size))
        return {key: data[key][cut] for key in self.keys}
