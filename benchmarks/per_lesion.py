"""The uncertainty measures as their definitions read, with passes over the volume per lesion.

`literal` works out each measure on its own, from a lesion and the members' masks. `shared` is the
same with the obvious savings: a member is labelled once, and a lesion matched once.
"""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tests.literal import voxel_measures

NEIGHBOURS = ndimage.generate_binary_structure(3, 2)


def literal(members: NDArray) -> list[dict[str, float]]:
    """A row per lesion."""
    return _measure(members, share=False)


def shared(members: NDArray) -> list[dict[str, float]]:
    """The same rows."""
    return _measure(members, share=True)


def _label(mask: NDArray) -> NDArray:
    return ndimage.label(mask, NEIGHBOURS)[0]


def _mask(probability: NDArray) -> NDArray:
    labels = _label(probability >= 0.5)
    return (np.bincount(labels.ravel()) >= 3)[labels] & (labels > 0)


def _iou(first: NDArray, second: NDArray) -> float:
    either = np.sum(first | second)
    return np.sum(first & second) / either if either else 1.0


def _touching(lesion: NDArray, labels: NDArray) -> list[NDArray]:
    return [labels == number for number in np.unique(labels[lesion]) if number]


def _match(lesion: NDArray, labels: NDArray, p: NDArray) -> NDArray:
    return max(
        _touching(lesion, labels),
        key=lambda other: (_iou(lesion, other), np.sum(lesion & other), p[other].mean()),
        default=np.zeros_like(lesion),
    )


def _adjusted_iou(lesion: NDArray, own: NDArray, labels: NDArray) -> float:
    touched = np.any([np.zeros_like(lesion), *_touching(lesion, labels)], axis=0)
    return np.sum(lesion & touched) / np.sum(lesion | (touched & ~own))


def _measure(members: NDArray, *, share: bool) -> list[dict[str, float]]:
    def once_if_shared(work: Callable) -> Callable:
        return (lambda result=work(): result) if share else work  # noqa: B008

    mean, maps = members.mean(axis=0), voxel_measures(np.stack([1 - members, members], axis=1))
    own, masks = _mask(mean), [_mask(member) for member in members]
    gains = np.log(members + 1e-5) - np.log(mean + 1e-5)
    labelled = once_if_shared(lambda: [_label(mask) for mask in masks])
    psu, numbers = 1 - np.mean([_iou(own, mask) for mask in masks]), _label(own)

    def row(lesion: NDArray) -> dict[str, float]:
        matches = once_if_shared(
            lambda: [_match(lesion, *member) for member in zip(labelled(), members, strict=True)]
        )
        sizes = [match.sum() for match in matches()]
        dice = [
            2 * np.sum(a & b) / (a.sum() + b.sum()) if a.any() or b.any() else 1
            for a, b in itertools.combinations(matches(), 2)
        ]
        agreeing = matches()
        return {
            "ddu": 1 - np.mean([_iou(lesion, match) for match in matches()]),
            "ddu_adj": 1 - np.mean([_adjusted_iou(lesion, own, each) for each in labelled()]),
            **{f"mean_{name}": values[lesion].mean() for name, values in maps.items()},
            "srmi": -gains[:, lesion].mean(),
            "smi": np.mean(
                [g[m].mean() if m.any() else 0 for g, m in zip(gains, matches(), strict=True)]
            ),
            "vvc": np.std(sizes) / np.mean(sizes) if any(sizes) else 0,
            "pairwise_dsc": np.mean(dice),
            "global_iou": _iou(np.all(agreeing, axis=0), np.any(agreeing, axis=0)),
            "psu": psu,
        }

    return [row(numbers == number) for number in range(1, numbers.max() + 1)]
