"""mstk's training loop against a stock float32 MONAI loop with the same recipe."""

import itertools
import math
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import PLAIN, compare, print_ratio

WARM_UP_STEPS = 4
TIMED_STEPS = {str(PLAIN): 64, "cortical": 8}


def run(data: Path, work: Path, rounds: int, device: str = "cpu") -> None:
    table = data / "ms" / "one_site.csv"
    for recipe in TIMED_STEPS:
        print(f"\nTraining with the recipe '{Path(recipe).stem}': patches per second")
        contenders = {
            "stock MONAI loop": partial(monai_rate, table, recipe, device),
            "mstk, one member": partial(mstk_rate, table, recipe, work, device, members=1),
            "mstk, an ensemble of two": partial(mstk_rate, table, recipe, work, device, members=2),
        }
        stock, one, two = compare(contenders, rounds).values()
        print_ratio("one member / stock MONAI", one.median / stock.median, "3 or more")
        print_ratio("an ensemble / stock MONAI", two.median / stock.median, "3 or more")


def mstk_rate(table: Path, recipe: str, work: Path, device: str, members: int) -> float:
    """The steps of a real `train` call. It has one epoch, since the baseline never validates."""
    from mstk import jobs
    from mstk.config.loading import load_recipe

    steps, batch_size = WARM_UP_STEPS + TIMED_STEPS[recipe], load_recipe(recipe).patches.batch_size
    one_epoch = {"schedule.epochs": 1, "patches.per_scan": steps * batch_size // 2}
    ends = []

    def clock(task: str, *_: object) -> None:
        if task == "Training":
            ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory(dir=work) as out:
        jobs.train(
            table, out=out, config=recipe, overrides=one_epoch, members=members, device=device,
            progress=clock,
        )  # fmt: skip
    timed = ends[members * WARM_UP_STEPS - 1 :]
    return (len(timed) - 1) * batch_size / (timed[-1] - timed[0])


def monai_rate(table: Path, name: str, device: str) -> float:
    """Cached scans and voxel lists, MONAI's transforms, network and losses, and a plain loop."""
    import torch
    from monai.data import CacheDataset, DataLoader
    from monai.losses import FocalLoss, TverskyLoss
    from monai.networks.nets import UNet

    from mstk.cases.table import CaseTable
    from mstk.config.loading import load_recipe

    recipe = load_recipe(name)
    files = [
        {"image": [case.path("flair"), case.path("t1")], "label": case.path("label")}
        for case in CaseTable.read(table).select("train").cases
    ]
    dataset = CacheDataset(files, monai_transforms(recipe, len(files)), progress=False)
    loader = DataLoader(dataset, batch_size=len(files), shuffle=True)
    network = UNet(3, 2, 1, recipe.network.widths, recipe.network.axis_strides, norm="batch")
    network.to(device)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    focal, misses = FocalLoss(gamma=recipe.loss.focal_gamma), recipe.loss.miss_weight
    dice = TverskyLoss(sigmoid=True, alpha=1 - misses, beta=misses, batch=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    ends = []
    for batch in itertools.islice(batches, WARM_UP_STEPS + TIMED_STEPS[name]):
        image, label = (batch[key].as_tensor().to(device) for key in ("image", "label"))
        optimiser.zero_grad()
        logits = network(image)
        loss = recipe.loss.focal_weight * focal(logits, label)
        if recipe.loss.dice_weight:
            loss = loss + recipe.loss.dice_weight * dice(logits, label)
        loss.backward()
        optimiser.step()
        loss.item()  # waits for a GPU
        ends.append(time.perf_counter())
    return TIMED_STEPS[name] * len(image) / (ends[-1] - ends[WARM_UP_STEPS - 1])


def monai_transforms(recipe, scans: int):
    from monai import transforms as t

    keys, patches, amounts = ["image", "label"], recipe.patches, recipe.augmentation
    basic = [
        t.RandShiftIntensityd("image", amounts.intensity_shift, prob=amounts.intensity_probability),
        t.RandScaleIntensityd("image", amounts.intensity_scale, prob=amounts.intensity_probability),
        *(t.RandFlipd(keys, amounts.flip_probability, axis) for axis in range(3)),
        *(
            t.RandRotate90d(keys, amounts.turn_probability, spatial_axes=plane)
            for plane in itertools.combinations(range(3), 2)
            if amounts.turn_probability
        ),
    ]
    affine = t.RandAffined(
        keys,
        prob=1,
        rotate_range=[math.radians(amounts.rotation_degrees)] * 3,
        scale_range=[amounts.zoom] * 3,
        mode=["bilinear", "nearest"],
        padding_mode="reflection",
    )
    shares = [amounts.basic_share, amounts.affine_share]
    return t.Compose(
        [
            t.LoadImaged(keys, ensure_channel_first=True),
            t.NormalizeIntensityd("image", nonzero=True, channel_wise=True),
            t.CropForegroundd(keys, "image", lambda values: values != 0),
            t.SpatialPadd(keys, patches.block * 3),
            t.FgBgToIndicesd("label", image_key="image"),
            t.RandCropByPosNegLabeld(
                keys,
                "label",
                patches.block * 3,
                pos=patches.lesion_share,
                neg=1 - patches.lesion_share,
                num_samples=patches.batch_size // scans,
                fg_indices_key="label_fg_indices",
                bg_indices_key="label_bg_indices",
            ),
            t.SelectItemsd(keys),
            t.RandSpatialCropd(keys, patches.size * 3),
            t.OneOf([t.Compose(basic), affine, t.Identityd(keys)], [*shares, 1 - sum(shares)]),
        ]
    )
