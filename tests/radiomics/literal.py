"""Some of the IBSI's texture features of one lesion, by loops over its voxels."""

import itertools
from collections import Counter

import numpy as np
from scipy import ndimage

STEPS = [step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]


def texture(levels):
    """`levels` is 0 outside the lesion."""
    voxels = {tuple(at): int(levels[tuple(at)]) for at in np.argwhere(levels)}

    def level(at, step, times=1):
        return voxels.get(tuple(np.add(at, np.multiply(step, times))), 0)

    pairs, runs, dependences, zones = Counter(), Counter(), Counter(), Counter()
    counts, differences = Counter(), Counter()
    for at, own in voxels.items():
        around = [each for step in STEPS if (each := level(at, step))]
        pairs.update((own, other) for other in around)
        dependences[own, 1 + around.count(own)] += 1
        if around:
            counts[own] += 1
            differences[own] += abs(own - np.mean(around))
        for step in STEPS[:13]:
            if level(at, step, -1) != own:
                runs[own, next(n for n in itertools.count(1) if level(at, step, n) != own)] += 1
    for own in set(voxels.values()):
        numbers, _ = ndimage.label(levels == own, np.ones((3, 3, 3)))
        zones.update((own, size) for size in np.bincount(numbers.ravel())[1:])

    def mean(matrix, term):
        return sum(n * term(*cell) for cell, n in matrix.items()) / matrix.total()

    def entropy(matrix):
        return mean(matrix, lambda *cell: -np.log2(matrix[cell] / matrix.total()))

    p = {i: n / counts.total() for i, n in counts.items()}
    s, both = differences, list(itertools.product(p, p))
    average = mean(pairs, lambda i, j: i)
    return {
        "glcm_joint_entropy": entropy(pairs),
        "glcm_contrast": mean(pairs, lambda i, j: (i - j) ** 2),
        "glcm_autocorrelation": mean(pairs, lambda i, j: i * j),
        "glcm_cluster_shade": mean(pairs, lambda i, j: (i + j - 2 * average) ** 3),
        "glcm_correlation": mean(pairs, lambda i, j: (i - average) * (j - average))
        / mean(pairs, lambda i, j: (i - average) ** 2),
        "glrlm_run_entropy": entropy(runs),
        "glrlm_long_run_high_grey_level_emphasis": mean(runs, lambda i, j: (i * j) ** 2),
        "glrlm_run_percentage": runs.total() / 13 / len(voxels),
        "glszm_zone_entropy": entropy(zones),
        "glszm_large_zone_low_grey_level_emphasis": mean(zones, lambda i, j: (j / i) ** 2),
        "ngldm_dependence_entropy": entropy(dependences),
        "ngldm_low_dependence_high_grey_level_emphasis": mean(
            dependences, lambda i, j: (i / j) ** 2
        ),
        "ngtdm_coarseness": 1 / sum(p[i] * s[i] for i in p),
        "ngtdm_complexity": sum(
            abs(i - j) * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j]) for i, j in both
        )
        / counts.total(),
        "ngtdm_strength": sum((p[i] + p[j]) * (i - j) ** 2 for i, j in both) / s.total(),
    }
