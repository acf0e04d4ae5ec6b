"""The whole prediction job against MONAI's networks alone, and against nnU-Net's predictor."""

import shutil
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

from benchmarks.arithmetic import least_seconds
from benchmarks.measure import (
    PLAIN,
    apart,
    compare,
    default_model,
    environment,
    print_ratio,
)

COHORT_SIZE, MEMBERS = 4, 10
NNUNET = ["nnunetv2==2.8.1", "torch==2.13.0", "monai==1.6.2"]
SCANS = {"lj26": "a 1.1 l brain", "ct18": "a 1.9 l brain"}


def run(data: Path, work: Path, rounds: int) -> None:
    ensemble, dropout, default = work / "ensemble", work / "dropout", default_model(data, work)
    if not (dropout / "model.json").is_file():
        apart(partial(train_models, data, ensemble, dropout))
    environment(work / "nnunet", NNUNET)
    for name, description in SCANS.items():
        scan, table = data / "ms" / name / "flair.nii.gz", work / f"{name}.csv"
        table.write_text("id,flair\n" + "".join(f'{n},"{scan}"\n' for n in range(COHORT_SIZE)))
        print(f"\nPrediction on {name}, {description}: seconds per scan")
        baselines = {
            f"{kind} MONAI, networks alone": partial(monai_seconds, ensemble, scan, kind == "tuned")
            for kind in ("stock", "tuned")
        }
        baselines |= {
            f"nnU-Net, {about}": partial(nnunet_seconds, kind, data, work, scan)
            for kind, about in (("published", "the same ten networks"), ("own", "one of its own"))
        }
        baselines |= {
            f"the arithmetic of {model.name}": partial(least_seconds, model, table)
            for model in (ensemble, default)
        }
        ours = {
            "mstk, whole job": partial(mstk_seconds, ensemble, table),
            "mstk, whole job, ten dropout passes": partial(mstk_seconds, dropout, table),
            "mstk, whole job, five default members": partial(mstk_seconds, default, table),
        }
        seconds = {name: m.median for name, m in compare(baselines | ours, rounds).items()}
        job, sampled, lean = (seconds[name] for name in ours)
        for kind, target in (("stock", "25 or more"), ("tuned", "2 or more")):
            print_ratio(
                f"{kind} MONAI / mstk", seconds[f"{kind} MONAI, networks alone"] / job, target
            )
        print_ratio("nnU-Net / mstk", seconds["nnU-Net, the same ten networks"] / job, "2 or more")
        print_ratio("dropout passes / members", sampled / job, "1.5 or less")
        print_ratio("seconds with the default recipe", lean, "2 or less")


def train_models(data: Path, ensemble: Path, dropout: Path) -> None:
    """Briefly trained networks: untrained ones would give no lesions to measure."""
    from mstk import jobs
    from mstk.config.model import Model

    train = partial(jobs.train, data / "ms" / "two_sites.csv", channels="flair", device="cpu")
    train(out=ensemble, config=PLAIN, members=2, steps=100)
    for number in range(2, MEMBERS):  # Copies take as long to run.
        names = (f"member-{n + 1}.safetensors" for n in (number % 2, number))
        shutil.copyfile(*(ensemble / name for name in names))
    Model.load(ensemble).untuned().model_copy(update={"members": MEMBERS}).save(ensemble)
    sampling = {"network.dropout": 0.1, "inference.samples": MEMBERS}
    train(out=dropout, config=PLAIN, members=1, steps=100, overrides=sampling)


def mstk_seconds(model: Path, table: Path, device: str = "cpu") -> float:
    """Loading the model, and reading, networks, measures and every file for each scan."""
    import mstk.inference.predictor  # noqa: F401  Imports are left out on both sides.
    from mstk import jobs

    with tempfile.TemporaryDirectory(dir=model.parent) as out:
        started = time.perf_counter()
        done = jobs.predict(model, table, out=out, device=device).done
        return (time.perf_counter() - started) / len(done)


def nnunet_seconds(kind: str, data: Path, work: Path, scan: Path) -> float:
    script, training = Path(__file__).with_name("nnunet_peer.py"), data / "ms" / "lj07"
    files = (work / "nnunet-data", scan, training / "flair.nii.gz", training / "label.nii.gz")
    command = [work / "nnunet" / "bin" / "python", script, kind, *files]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def monai_seconds(model: Path, scan: Path, tuned: bool) -> float:
    """Stock: float32 on the whole grid. Tuned: cropped, channels-last, bfloat16 if native."""
    import nibabel as nib
    import torch
    from monai.inferers import sliding_window_inference
    from monai.transforms import CropForeground, NormalizeIntensity

    from mstk.config.model import Model
    from mstk.networks.backend import Backend
    from mstk.networks.weights import load_members

    members = load_members(Model.load(model), model)
    image = NormalizeIntensity(nonzero=True)(nib.load(scan).get_fdata(dtype="float32")[None])
    layout = torch.channels_last_3d if tuned else torch.contiguous_format
    bfloat16 = tuned and Backend.choose("cpu").dtype == torch.bfloat16
    if tuned:
        image = CropForeground(lambda values: values != 0)(image)

    @torch.inference_mode()
    def segment(member: torch.nn.Module, batch: int) -> None:
        def network(windows: torch.Tensor) -> torch.Tensor:
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                return member(windows.contiguous(memory_format=layout)).float()

        sliding_window_inference(image.as_tensor()[None], 96, batch, network, 0.25, "gaussian")

    members = [member.to(memory_format=layout) for member in members]
    batch = min(
        (1, 4), key=lambda size: timeit.timeit(partial(segment, members[0], size), number=1)
    )
    started = time.perf_counter()
    for member in members:
        segment(member, batch)
    return time.perf_counter() - started
