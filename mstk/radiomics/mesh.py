"""The marching-cubes surface of each lesion, and its convex hull.

A cube between eight voxels is cut in one of 256 ways, so the mesh is never built: each cube's area
and volume are looked up. This equals meshing every lesion with scikit-image.
"""

import itertools
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from skimage.measure import marching_cubes

from mstk.radiomics.patches import DIRECTIONS, FACES, STEPS, Patches, PerLesion

_CORNERS = 8
_WAYS = 2**_CORNERS
_FEW_POINTS = 100  # For these, finding the hull's corners takes longer than comparing all.
_BEYOND = np.nonzero((STEPS[FACES] @ STEPS.T == 1) & (abs(STEPS).sum(axis=1) < 3))[1].reshape(6, 5)


def volume_and_area(patches: Patches) -> tuple[PerLesion, PerLesion]:
    """In mm³ and mm²."""
    ways, triangles = _cuts()
    triangles = triangles * patches.spacing_mm
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    # A cube is met once from each of its corners that lies in the lesion.
    visits = np.maximum(np.bitwise_count(np.arange(_WAYS)), 1)
    area_of, flux_of, volume_of = (
        np.bincount(ways, each, _WAYS) / visits
        for each in (
            np.linalg.norm(normals, axis=1),
            normals[:, 0] * patches.spacing_mm[0],
            normals[:, 0] * triangles[:, :, 0].mean(axis=1),  # the divergence theorem, along x
        )
    )
    block = np.insert(patches.neighbours != 0, DIRECTIONS, True, axis=0).view(np.uint8)
    block = block.reshape(3, 3, 3, -1)
    block = block[:, :, :2] + block[:, :, 1:] * 2
    block = block[:, :2] + block[:, 1:] * 4
    cubes = (block[:2] + block[1:] * 16).reshape(_CORNERS, -1)
    outer = np.flatnonzero(cubes.min(axis=0) < _WAYS - 1)
    cubes, owners = cubes.take(outer, axis=1).astype(np.intp), patches.owners[outer]
    x, flux = patches.indices[0, outer] - patches.boxes[0][0, owners], flux_of.take(cubes)
    volumes = volume_of.take(cubes).sum(axis=0) + x * flux.sum(axis=0) + flux[4:].sum(axis=0)
    volume, area = (
        np.bincount(owners, each, len(patches))
        for each in (volumes, area_of.take(cubes).sum(axis=0))
    )
    return np.abs(volume, dtype=float), area.astype(float)


def hulls(patches: Patches) -> NDArray[np.float64]:
    """The volume, area and longest diameter of each mesh's convex hull, of shape (3, lesions)."""
    inside = patches.neighbours != 0
    # The mesh has a vertex on each open face. It is no corner of the hull if its voxel lies between
    # two others, or if one of the five nearest voxels beyond the face is inside.
    kept = np.flatnonzero(~(inside[:DIRECTIONS] & inside[: DIRECTIONS - 1 : -1]).any(axis=0))
    which, face = np.nonzero(~inside[:, kept][_BEYOND].any(axis=1).T)
    points = (patches.indices.T[kept[which]] + STEPS[FACES[face]] / 2) * patches.spacing_mm
    ends = np.searchsorted(patches.owners[kept[which]], np.arange(len(patches) + 1))
    found = np.empty((3, len(patches)))
    for lesion, (start, stop) in enumerate(itertools.pairwise(ends.tolist())):
        # Joggling by about 1e-10 spares Qhull the merging of coplanar facets, and half its time.
        hull = ConvexHull(points[start:stop] - points[start], qhull_options="QJ")
        found[:, lesion] = hull.volume, hull.area, _diameter(hull)
    return found


def _diameter(hull: ConvexHull) -> float:
    corners = hull.points[hull.vertices] if len(hull.points) > _FEW_POINTS else hull.points
    return cdist(corners, corners, "sqeuclidean").max() ** 0.5


@cache
def _cuts() -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """The triangles of all ways to cut a unit cube, and the way to which each belongs.

    Bit n of a way says whether the cube's nth corner, in C order, is inside.
    """
    ways = np.arange(1, _WAYS - 1, dtype=np.uint8)
    cubes = np.unpackbits(ways[:, None], axis=1, bitorder="little").reshape(-1, 2, 2, 2)
    meshes = (marching_cubes(cube, 0.5)[:2] for cube in cubes)
    triangles = [vertices[faces] for vertices, faces in meshes]
    return np.repeat(ways, list(map(len, triangles))), np.concatenate(triangles, dtype=float)
