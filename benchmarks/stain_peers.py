"""Prints one peer's seconds for a batch of tiles. It runs in the peers' own environment."""

import statistics
import sys
import timeit
import types

import numpy as np
import torch


def torchstain(batch):
    """It takes one tile at a time, and estimates its stains in every call."""
    from torchstain.torch.augmentors.macenko import TorchMacenkoAugmentor

    augmentors = [TorchMacenkoAugmentor() for _ in batch]
    for augmentor, tile in zip(augmentors, batch, strict=True):
        augmentor.fit(tile)
    return lambda: [augmentor.augment().byte() for augmentor in augmentors]


def staintools(batch, cached=False):
    """With its fastest solver. Cached, it knows each tile's stains, as mstk does."""
    # Of torchvision, whose builds on PyPI need CUDA's torch, it uses only a cast of floats.
    cast = types.SimpleNamespace(convert_image_dtype=lambda x, dtype=torch.float32: x.to(dtype))
    sys.modules["torchvision.transforms.functional"] = cast
    from torch_staintools.augmentor import AugmentorBuilder
    from torch_staintools.constants import CONFIG

    CONFIG.ENABLE_COMPILE = False
    keys = list(range(len(batch))) if cached else None

    def with_solver(solver):
        built = AugmentorBuilder.build("macenko", concentration_solver=solver, use_cache=cached)

        def work():
            changed = built(batch / 255, cache_keys=keys).mul_(255).round_().byte()
            assert not torch.equal(changed[0], batch[0])  # It returns its input after any error.

        return work

    return min(map(with_solver, ("ls", "qr", "pinv")), key=seconds)


def stainx(batch):
    """It has no augmentation. Its Macenko normaliser also unmixes, scales and recombines."""
    from stainx import Macenko

    normaliser = Macenko(device="cpu")
    normaliser.fit(batch[:1])
    return lambda: normaliser.transform(batch)


def seconds(work):
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=5))


if __name__ == "__main__":
    peers = {
        "torchstain": torchstain,
        "torch-staintools": staintools,
        "torch-staintools, cached": lambda batch: staintools(batch, cached=True),
        "stainx": stainx,
    }
    with torch.inference_mode():
        print(seconds(peers[sys.argv[1]](torch.from_numpy(np.load(sys.argv[2])))))
