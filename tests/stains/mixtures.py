"""Tiles of known stains, made with NumPy alone."""

import numpy as np

H, E, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)


def unit(rows):
    return np.divide(rows, np.linalg.norm(rows, axis=-1, keepdims=True))


def angles(found, true):
    """For each true stain, the degrees to the nearest one found."""
    return np.degrees(np.arccos(np.clip(unit(true) @ unit(found).T, -1, 1))).min(axis=1)


def amounts(kind, generator, shape):
    """Optical densities of each stain, along the last axis of `shape`."""
    if kind == "uniform":  # Hardly any pixel is pure.
        return generator.uniform(0, 1.2, shape)
    if kind == "gamma":  # Fewer still.
        return generator.gamma(2, 0.3, shape)
    strengths = generator.uniform(0.4, 1.6, shape)
    if kind == "pure":
        return strengths * np.eye(shape[-1])[generator.integers(shape[-1], size=shape[:-1])]
    return strengths * (generator.random(shape) < 0.45)  # glass, pure stains and mixtures


def tiles(rows, kind="patchy", count=20, side=64, noise=0, rare=None, seed=0, white=255):
    """Bytes of shape (count, 3, side, side). The stain `rare` is in one tile of twenty."""
    generator = np.random.default_rng(seed)
    densities = amounts(kind, generator, (count, side, side, len(rows)))
    if rare is not None:
        densities[np.arange(count) % 20 != 7, ..., rare] = 0
    light = np.multiply(white, np.exp(-densities @ unit(rows)))
    light += generator.normal(0, noise, light.shape)
    return np.ascontiguousarray(light.round().clip(0, 255).astype(np.uint8).transpose(0, 3, 1, 2))
