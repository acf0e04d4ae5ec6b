"""The definitions of docs/measures.md, written out slowly with sets and SciPy's labelling."""

import itertools

import numpy as np
from scipy import ndimage


def components(mask, connectivity=18, min_size=1):
    rank = {6: 1, 18: 2, 26: 3}[connectivity]
    labels, count = ndimage.label(mask, ndimage.generate_binary_structure(mask.ndim, rank))
    found = (frozenset(np.flatnonzero(labels == n).tolist()) for n in range(1, count + 1))
    return [lesion for lesion in found if len(lesion) >= min_size]


def as_sets(lesions):
    return [
        frozenset(lesions.voxels[lesions.numbers == n + 1].tolist()) for n in range(len(lesions))
    ]


def union(lesions):
    return frozenset().union(*lesions)


def iou(first, second):
    return len(first & second) / len(first | second) if first | second else 1


def adjusted_iou(lesion, own_mask, others):
    touched = union(other for other in others if other & lesion)
    return len(lesion & touched) / len(lesion | (touched - union(own_mask)))


def voxel_measures(members):
    """From probabilities of shape (members, classes with the background, n)."""
    mean, logs = members.mean(axis=0), np.log(members + 1e-10)
    eoe = -(mean * np.log(mean + 1e-10)).sum(axis=0)
    exe = -(members * logs).sum(axis=1).mean(axis=0)
    epkl = -(mean * logs.mean(axis=0)).sum(axis=0) - exe
    mi = eoe - exe
    return {
        "nc": -mean.max(axis=0),
        "eoe": eoe,
        "exe": exe,
        "mi": mi,
        "epkl": epkl,
        "rmi": epkl - mi,
    }


def lesion_measures(lesion, own_mask, member_masks, members):
    flat = members.reshape(len(members), -1).astype(float)
    gain = np.log(flat + 1e-5) - np.log(flat.mean(axis=0) + 1e-5)
    matches = [
        max(
            (other for other in mask if other & lesion),
            key=lambda other, p=p: (iou(lesion, other), len(lesion & other), p[list(other)].mean()),
            default=frozenset(),
        )
        for mask, p in zip(member_masks, flat, strict=True)
    ]
    sizes = [len(match) for match in matches]
    inside = flat[:, list(lesion)]
    voxel = voxel_measures(np.stack([1 - inside, inside], axis=1))
    pairs = itertools.combinations(matches, 2)
    return {
        "ddu": 1 - np.mean([iou(lesion, match) for match in matches]),
        "ddu_adj": 1 - np.mean([adjusted_iou(lesion, own_mask, mask) for mask in member_masks]),
        **{f"mean_{name}": values.mean() for name, values in voxel.items()},
        "srmi": -gain[:, list(lesion)].mean(),
        "smi": np.mean([g[list(m)].mean() if m else 0 for g, m in zip(gain, matches, strict=True)]),
        "vvc": np.std(sizes) / np.mean(sizes) if any(sizes) else 0,
        "pairwise_dsc": np.mean(
            [2 * len(a & b) / (len(a) + len(b)) if a | b else 1 for a, b in pairs]
        ),
        "global_iou": len(frozenset.intersection(*matches)) / len(union(matches))
        if any(sizes)
        else 1,
    }
