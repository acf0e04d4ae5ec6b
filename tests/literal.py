"""The definitions of docs/reference/measures.md, written out slowly with sets and SciPy."""

import itertools
import statistics

import numpy as np
from scipy import ndimage, optimize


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


def f1(hits, false, missed):
    return 2 * hits / (2 * hits + false + missed) if hits + false + missed else 1


def precision(hits, false, missed):
    return hits / (hits + false) if hits + false else float(not missed)


def rates(hits, false, missed):
    recall = hits / (hits + missed) if hits + missed else 1
    return f1(hits, false, missed), precision(hits, false, missed), recall


def lesion_types(own, true):
    scores = [adjusted_iou(lesion, own, true) for lesion in own]
    return ["TP" if score >= 0.1 else "partial" if score else "FP" for score in scores]


def detection(predicted, truth, connectivity, match_iou):
    own, true = components(predicted, connectivity), components(truth, connectivity)
    types = lesion_types(own, true)
    hits, missed = types.count("TP"), sum(not lesion & union(own) for lesion in true)
    close = np.reshape([iou(a, b) >= match_iou for a in own for b in true], (len(own), len(true)))
    pairs = close[optimize.linear_sum_assignment(close, maximize=True)].sum()
    own_6, true_6 = components(predicted, 6), components(truth, 6)
    hits_6 = sum(any(iou(a, b) >= 0.5 for b in true_6) for a in own_6)
    missed_6 = sum(all(iou(a, b) < 0.5 for a in own_6) for b in true_6)
    touching = precision(len(own) - types.count("FP"), types.count("FP"), missed)
    touched = 1 - missed / len(true) if true else 1
    conventions = {
        "lesion": rates(hits, len(own) - hits, missed),
        "matched": rates(pairs, len(own) - pairs, len(true) - pairs),
        "shifts_lesion": rates(hits_6, len(own_6) - hits_6, missed_6),
        "overlap": (statistics.harmonic_mean([touching, touched]), touching, touched),
    }
    return {
        f"{convention}_{name}": value
        for convention, values in conventions.items()
        for name, value in zip(("f1", "precision", "recall"), values, strict=True)
    }


def retained(doubt, count):
    """How much of each thing is among the `count` least doubtful; equal ones get equal parts."""
    below = (doubt[None] < doubt[:, None]).sum(axis=1)
    return np.clip((count - below) / (doubt[None] == doubt[:, None]).sum(axis=1), 0, 1)


def voxel_curve(doubt, predicted, truth, counts, r=None):
    k = (1 - r) * truth.sum() / (r * (~truth).sum()) if r else 1
    curve = []
    for count in counts:
        kept = retained(doubt, count)
        false, missed = kept[predicted & ~truth].sum(), kept[truth & ~predicted].sum()
        curve.append(f1(truth.sum() - missed, k * false, missed))
    return curve


def lesion_curve(doubt, types, missed, score):
    points = []
    for count in range(len(types) + 1):
        kept = retained(doubt, count)
        hits = np.sum(types == "TP") + np.sum(1 - kept[types == "partial"])
        points.append(score(hits, kept[types != "TP"].sum(), missed))
    return np.interp(np.linspace(0, 1, 400), np.linspace(0, 1, len(points)), points)


def auroc(doubt, false):
    return np.mean([(a > b) + (a == b) / 2 for a in doubt[false] for b in doubt[~false]])
