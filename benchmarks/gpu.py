"""Prediction and training on a CUDA card, against stock MONAI on the same card."""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import prediction, training
from benchmarks.measure import PLAIN, apart, compare, print_ratio

COHORT_SIZE, SCANS = 96, ("lj07", "lj19", "lj26")


def run(data: Path, work: Path, rounds: int) -> None:
    model, table = work / "gpu-ensemble", work / "gpu.csv"
    if not apart(partial(_train, data, model))[0]:
        print("\nThere is no CUDA card to measure.")
        return
    scans = [data / "ms" / name / "flair.nii.gz" for name in SCANS]
    rows = (f'{n},"{scans[n % len(scans)]}"\n' for n in range(COHORT_SIZE))
    table.write_text("id,flair\n" + "".join(rows))
    print("\nPrediction with ten members: seconds per scan")
    contenders = {
        "stock MONAI, networks alone": partial(stock_seconds, model, scans, whole=False),
        "stock MONAI, whole job": partial(stock_seconds, model, scans, whole=True),
        "mstk, whole job": partial(prediction.mstk_seconds, model, table, "cuda"),
    }
    _, stock, ours = compare(contenders, rounds).values()
    print_ratio("stock MONAI's whole job / mstk", stock.median / ours.median, "5 or more")


def run_training(data: Path, work: Path, rounds: int) -> None:
    if apart(_has_card)[0]:
        training.run(data, work, rounds, "cuda")


def _has_card() -> bool:
    import torch

    return torch.cuda.is_available()


def _train(data: Path, model: Path) -> bool:
    import torch

    from mstk import jobs

    if torch.cuda.is_available():
        print(f"\n{torch.cuda.get_device_name()}")
        options = {"config": PLAIN, "channels": "flair", "members": 10, "steps": 100}
        jobs.train(data / "ms" / "one_site.csv", out=model, device="cuda", **options)
    return torch.cuda.is_available()


def stock_seconds(model: Path, scans: list[Path], *, whole: bool) -> float:
    """The `whole` job also reads the scan, and writes the mask, probability and entropy."""
    import torch
    from monai import transforms as t
    from monai.data import MetaTensor
    from monai.inferers import sliding_window_inference

    from mstk.config.model import Model
    from mstk.networks.weights import load_members

    members = [member.cuda() for member in load_members(Model.load(model), model)]
    read = t.Compose([t.LoadImage(ensure_channel_first=True), t.NormalizeIntensity(nonzero=True)])
    loaded = {scan: read(scan) for scan in scans}

    @torch.inference_mode()
    def segment(scan: Path, out: str) -> float:
        started = time.perf_counter()
        image = read(scan) if whole else loaded[scan]
        batch = image.as_tensor()[None].cuda()
        logits = [sliding_window_inference(batch, 96, 4, m, 0.25, "gaussian") for m in members]
        mean = torch.cat(logits).sigmoid().mean(0)
        entropy = torch.special.entr(mean) + torch.special.entr(1 - mean)
        for name, volume in {"mask": mean > 0.5, "mean": mean, "entropy": entropy}.items():
            if whole:
                kind = "uint8" if name == "mask" else "float32"
                save = t.SaveImage(out, name, output_dtype=kind, print_log=False)
                save(MetaTensor(volume.cpu(), meta=image.meta))
        torch.cuda.synchronize()
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory(dir=model.parent) as out:
        segment(scans[0], out)  # warm-up
        return sum(segment(scan, out) for scan in scans) / len(scans)
