"""The matrices that count groups of voxels of one grey level, by that level and the group's size.

A group is a straight run (GLRLM), a connected zone (GLSZM), or a voxel together with its
neighbours of the same level (NGLDM). All three have the same formulas.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mstk.radiomics.distribution import Distribution
from mstk.radiomics.levels import Levels
from mstk.radiomics.patches import DIRECTIONS, Features


def glrlm_features(levels: Levels) -> Features:
    """The IBSI's 16 run length features, with all 13 directions merged."""
    patches, voxels = levels.patches, len(levels.own)
    goes_on, is_first = levels.same[:DIRECTIONS], ~levels.same[: DIRECTIONS - 1 : -1]
    singles = (is_first & ~goes_on).sum(axis=0, dtype=np.uint8)
    ends, counts = [np.flatnonzero(singles)], [singles[singles > 0]]
    heads = np.flatnonzero(is_first & goes_on)  # into the arrays of shape (directions, voxels)
    rows = heads // voxels * voxels
    while len(heads):  # All longer runs advance together, and drop out where they end.
        at = patches.neighbours.take(heads) - 1
        heads = rows + at
        going = goes_on.take(heads)
        ends.append(at.compress(~going))
        counts.append(np.ones(len(ends[-1]), np.uint8))
        heads, rows = heads.compress(going), rows.compress(going)
    last, lengths = np.concatenate(ends), np.repeat(np.arange(len(ends)) + 1, list(map(len, ends)))
    runs = Distribution.of(
        len(patches),
        patches.owners[last],
        levels.own.take(last),
        lengths,
        counts=np.concatenate(counts),
    )
    return _features(runs, DIRECTIONS * patches.sizes, "run", "length", ("short", "long"))


def glszm_features(levels: Levels) -> Features:
    """The IBSI's 16 size zone features. Zones are 26-connected."""
    patches, voxels = levels.patches, len(levels.own)
    linked = levels.same[:DIRECTIONS]
    links = np.flatnonzero(linked.T)
    sources = links // DIRECTIONS
    targets = patches.neighbours.take((links - sources * DIRECTIONS) * voxels + sources) - 1
    starts = np.insert(linked.sum(axis=0, dtype=np.uint8).cumsum(dtype=np.int32), 0, 0)
    graph = csr_array((np.ones(len(links)), targets, starts), shape=(voxels, voxels))
    count, zone_of = connected_components(graph, directed=False)
    member = np.empty(count, np.intp)
    member[zone_of] = np.arange(voxels)
    zones = Distribution.of(
        len(patches), patches.owners[member], levels.own[member], np.bincount(zone_of)
    )
    return _features(zones, patches.sizes, "zone", "size", ("small", "large"))


def ngldm_features(levels: Levels) -> Features:
    """The IBSI's dependence features, less the count percentage, which is always 1."""
    patches, sizes = levels.patches, levels.same.sum(axis=0, dtype=np.uint8) + 1
    counts = Distribution.of(len(patches), patches.owners, levels.own, sizes)
    features = _features(counts, patches.sizes, "dependence", "count", ("low", "high"))
    del features["dependence_percentage"]
    return features | {"dependence_energy": counts.uniformity()}


def _features(
    matrix: Distribution, possible: NDArray, group: str, extent: str, words: tuple[str, str]
) -> Features:
    level, size = matrix.axes
    by_level = {"low_grey_level": 1 / level**2, "high_grey_level": level**2}
    by_size = {f"{words[0]}_{group}": 1 / size**2, f"{words[1]}_{group}": size**2}
    both = {f"{a}_{b}": by_size[a] * by_level[b] for a in by_size for b in by_level}
    features = {f"{k}_emphasis": matrix.mean(v) for k, v in (by_size | by_level | both).items()}
    for name, values in (("grey_level", level), (f"{group}_{extent}", size)):
        uniformity = matrix.over(values).uniformity()
        features[f"{name}_non_uniformity"] = uniformity * matrix.total
        features[f"normalised_{name}_non_uniformity"] = uniformity
        features[f"{name}_variance"] = matrix.variance(values)
    return features | {
        f"{group}_percentage": matrix.total / possible,
        f"{group}_entropy": matrix.entropy(),
    }
