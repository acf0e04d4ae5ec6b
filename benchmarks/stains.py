"""Stain augmentation beside its peers, and a gigapixel slide from the command line."""

import json
import subprocess
import sysconfig
from functools import partial
from pathlib import Path

from benchmarks.measure import (
    apart,
    command_seconds,
    compare,
    environment,
    print_ratio,
    typical_seconds,
)

PEERS = ["torchstain==1.4.1", "torch-staintools==1.0.7", "stainx==0.1.6", "kornia", "kornia-rs"]
BATCH, SIDE, SLIDE_SIDE = 32, 256, 32_768


def run(data: Path, work: Path, rounds: int) -> None:
    slide, tiles = data / "histopathology" / "CMU-1-Small-Region.svs", work / "tiles.npy"
    apart(partial(cut_tiles, slide, tiles))
    python = peer_python(work / "stain-peers")
    print(f"\nAugmenting {BATCH} tiles of {SIDE}×{SIDE}, bytes to bytes: megapixels a second")
    peers = ("torchstain", "torch-staintools", "torch-staintools, cached", "stainx")
    contenders = {name: partial(peer_rate, python, name, tiles) for name in peers}
    contenders["scikit-image, rgb2hed and hed2rgb"] = partial(skimage_rate, tiles)
    contenders["mstk"] = partial(mstk_rate, tiles, False)
    contenders["mstk, estimating each batch's stains too"] = partial(mstk_rate, tiles, True)
    *theirs, skimage, ours, estimating = (m.median for m in compare(contenders, rounds).values())
    print_ratio("mstk / scikit-image", ours / skimage, "4 or more")
    print_ratio("mstk / the fastest peer", ours / max(theirs), "2 or more")
    print_ratio("mstk, estimating too / the fastest peer", estimating / max(theirs), "none")

    large, own = work / "gigapixel.tif", work / "gigapixel.json"
    if not large.is_file():
        apart(partial(make_slide, slide, large))
    target = data / "histopathology" / "he_OS-1-detail.ome.tif"
    print(f"\nA slide of {SLIDE_SIDE}×{SLIDE_SIDE} pixels: seconds, with start-up (target: 1.5 GB)")
    commands = {
        "estimate": ["estimate", large, "--out", own],
        "normalize, with both estimates": ["normalize", large, "--stains", target, "--out", work],
    }
    compare(
        {name: partial(command_seconds, "stains", *words) for name, words in commands.items()}, 1
    )


def peer_python(folder: Path) -> Path:
    """An environment that holds the peers, and borrows this one's torch."""
    environment(folder, ["--no-deps", PEERS[0]])
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return environment(folder, ["--no-deps", *PEERS])


def cut_tiles(slide: Path, out: Path) -> None:
    """The tiles with most tissue."""
    import numpy as np
    import tifffile

    pixels = tifffile.imread(slide)
    rows, columns = (side // SIDE for side in pixels.shape[:2])
    grid = pixels[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE, 3)
    tiles = grid.transpose(0, 2, 4, 1, 3).reshape(-1, 3, SIDE, SIDE)
    np.save(out, tiles[tiles.mean(axis=(1, 2, 3)).argsort()[:BATCH]])


def make_slide(slide: Path, out: Path) -> None:
    """The small slide, repeated, in JPEG tiles as a scanner writes them."""
    import numpy as np
    import tifffile

    pixels, places = tifffile.imread(slide), range(0, SLIDE_SIDE, SIDE)
    wrapped = np.pad(pixels, ((0, SIDE), (0, SIDE), (0, 0)), "wrap")
    tiles = (
        wrapped[top % len(pixels) :][:SIDE, left % pixels.shape[1] :][:, :SIDE]
        for top in places
        for left in places
    )
    shape = (SLIDE_SIDE, SLIDE_SIDE, 3)
    tifffile.imwrite(
        out, tiles, shape=shape, dtype="u1", tile=(SIDE, SIDE), compression="jpeg", bigtiff=True
    )


def mstk_rate(tiles: Path, estimating: bool) -> float:
    import numpy as np
    import torch

    from mstk import stains

    batch = torch.from_numpy(np.load(tiles))
    known = stains.estimate(batch).stains

    def work() -> None:
        own = stains.estimate(batch).stains if estimating else known
        stains.augment(batch, own, *stains.draw_amounts(BATCH, own, factors=(0.8, 1.2)))

    return BATCH * SIDE**2 / 1e6 / typical_seconds(work, 15)


def skimage_rate(tiles: Path) -> float:
    """The two conversions alone, tile by tile or as a batch, whichever is faster."""
    import numpy as np
    from skimage.color import hed2rgb, rgb2hed

    batch = np.ascontiguousarray(np.load(tiles).transpose(0, 2, 3, 1))
    ways = (lambda: hed2rgb(rgb2hed(batch)), lambda: [hed2rgb(rgb2hed(t)).size for t in batch])
    return BATCH * SIDE**2 / 1e6 / min(map(typical_seconds, ways))


def peer_rate(python: Path, name: str, tiles: Path) -> float:
    script = Path(__file__).with_name("stain_peers.py")
    done = subprocess.run([python, script, name, tiles], check=True, stdout=subprocess.PIPE)
    return BATCH * SIDE**2 / 1e6 / json.loads(done.stdout.splitlines()[-1])
