import numpy as np
import pytest

from mstk.lesions.voxels import VoxelIndex, find_voxels, transposed


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (7, 11, 5), (4, 16, 3)])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_voxel_is_found_at_its_place_in_the_list_or_past_the_end(shape, share):
    mask = np.random.default_rng(0).random(shape) < share
    listed, every = np.flatnonzero(mask).tolist(), np.arange(mask.size)[::-1]
    expected = [listed.index(voxel) if voxel in listed else len(listed) for voxel in every]
    assert VoxelIndex(mask).find(every).tolist() == expected
    assert find_voxels(np.flatnonzero(mask), every).tolist() == expected


def test_transposed_indices_name_the_same_voxels():
    volume = np.arange(60).reshape(3, 4, 5)
    assert volume.T.ravel()[transposed(np.arange(60), volume.shape)].tolist() == list(range(60))
