"""Prediction on slices and on photographs, against stock loops with the same weights."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.arithmetic import least_seconds
from benchmarks.measure import apart, compare, print_ratio

SITES = ("sub-9418", "sub-9669", "sub-9709Ses1")
CLASSIC = ("smallunet", "classic-unet", "segnet", "nopoolaspp")
PHOTOGRAPHS = {(256, 192): 60, (1024, 768): 60, (4288, 2848): 12}


def run_slices(data: Path, work: Path, rounds: int) -> None:
    apart(partial(prepare, data, work))
    for name in ("lean", *CLASSIC):
        table = work / ("cords.csv" if name == "lean" else "slab.csv")
        print(f"\nSlices with {name}: seconds per scan")
        contest(work / name, table, {"SliceInferer, network alone": slice_inferer_seconds}, rounds)


def run_photographs(data: Path, work: Path, rounds: int) -> None:
    apart(partial(prepare, data, work))
    peers = {
        "plain float32 loop, file to mask": loop_seconds,
        "the same, with three more images": partial(loop_seconds, with_maps=True),
    }
    for width, height in PHOTOGRAPHS:
        print(f"\nPhotographs of {width}×{height}: seconds per photograph")
        contest(work / "skin", work / f"{width}×{height}", peers, rounds)


def contest(model: Path, cases: Path, peers: dict, rounds: int) -> None:
    """The first peer is held against `segment`, and the last against `predict`."""
    contenders = {name: partial(peer, model, cases) for name, peer in peers.items()} | {
        "mstk segment, file to masks": partial(mstk_seconds, "segment", model, cases),
        "mstk predict, with every result": partial(mstk_seconds, "predict", model, cases),
        "the network's arithmetic": partial(least_seconds, model, cases),
    }
    *theirs, masks, results, _ = (each.median for each in compare(contenders, rounds).values())
    print_ratio("peer / segment", theirs[0] / masks, "2 or more")
    print_ratio("peer / predict", theirs[-1] / results, "2 or more")


def prepare(data: Path, work: Path) -> None:
    """Tables and resized photographs, and models that are trained enough to draw a mask."""
    import nibabel as nib
    import numpy as np
    from PIL import Image

    from mstk import jobs

    rows = []
    for site in SITES:
        scan, grey, cord = sorted((data / "spinal_cord" / site).glob("*.nii.gz"))
        numbers = np.where(nib.load(grey).get_fdata() > 0, 1, 2 * nib.load(cord).get_fdata())
        nib.save(nib.Nifti1Image(np.uint8(numbers), nib.load(cord).affine), work / f"{site}.nii")
        rows.append(f'{site},"{scan}",{site}.nii\n')
    (work / "labelled.csv").write_text("id,t2star,label\n" + "".join(rows))
    (work / "cords.csv").write_text("id,t2star,notes\n" + "".join(rows).replace(".nii\n", "\n"))
    # The classic networks would take minutes for a whole scan in float32.
    for name, first in (("slab.nii", 0), ("other.nii", 4)):
        nib.save(nib.load(scan).slicer[64:192, 48:176, first : first + 4], work / name)
    (work / "slab.csv").write_text("id,t2star\na,slab.nii\nb,other.nii\n")
    train = partial(jobs.train, members=1, examples=0, device="cpu")
    untuned = {"validation.tuned": [], "patches.batch_size": 4}
    for name in ("lean", *CLASSIC):
        if not (work / name / "model.json").is_file():
            keys = {"network.name": name, "network.widths": "auto"} if name != "lean" else {}
            steps = 8 if keys else 300
            train(
                work / "labelled.csv",
                out=work / name,
                config="spinal-cord",
                overrides=untuned | keys,
                steps=steps,
            )
    if not (work / "skin" / "model.json").is_file():
        train(data / "skin" / "val", out=work / "skin", overrides=untuned, steps=100)
    for sides, count in PHOTOGRAPHS.items():
        name = "×".join(map(str, sides))
        (work / name).mkdir(exist_ok=True)
        for path in sorted((data / "skin" / "val" / "images").iterdir())[:count]:
            Image.open(path).resize(sides).save(work / name / path.name, quality=92)


def mstk_seconds(command: str, model: Path, cases: Path) -> float:
    """From loading the model to the last file."""
    import mstk.inference.predictor  # noqa: F401  Imports are left out on both sides.
    from mstk import jobs

    with tempfile.TemporaryDirectory(dir=model.parent) as out:
        started = time.perf_counter()
        if command == "segment":
            done = jobs.segment(model, cases, output=out + os.sep, device="cpu").files
        else:
            done = jobs.predict(model, cases, out=out, device="cpu").done
        return (time.perf_counter() - started) / len(done)


def slice_inferer_seconds(folder: Path, table: Path) -> float:
    """In float32, on scans that are already prepared, with mstk's own windows."""
    import torch
    from monai.inferers import SliceInferer

    from mstk.cases.images import CaseImages
    from mstk.cases.table import CaseTable
    from mstk.config.model import Model
    from mstk.inference.windows import window_shape
    from mstk.networks.weights import load_members
    from mstk.preparation.prepare import prepare_scan

    model, seconds = Model.load(folder), []
    (network,) = load_members(model, folder)
    for case in CaseTable.read(table).cases:
        images = CaseImages.on_grid_of(case, "t2star")
        scan = prepare_scan(images.channels(["t2star"]), images.grid, model.preprocessing)
        image = torch.from_numpy(scan.image)[None].contiguous()
        window = window_shape(image.shape[2:], model.network, model.inference)
        inferer = SliceInferer(2, roi_size=window, overlap=0.25, mode="gaussian")
        with torch.inference_mode():
            network(torch.zeros(1, 1, 64, 64))  # warm-up
            started = time.perf_counter()
            inferer(image, network).argmax(dim=1)
        seconds.append(time.perf_counter() - started)
    return sum(seconds) / len(seconds)


def loop_seconds(folder: Path, photographs: Path, *, with_maps: bool = False) -> float:
    """Read, resize, run the network, enlarge, threshold and save, one photograph at a time.

    `with_maps` adds the probability, its entropy and the lesions' numbers, but no measures.
    """
    import numpy as np
    import torch
    from PIL import Image
    from scipy import ndimage

    from mstk.config.model import Model
    from mstk.networks.weights import load_members

    model, paths = Model.load(folder), sorted(photographs.iterdir())
    (network,), settings = load_members(model, folder), model.preprocessing
    mirrors = [[], [2], [3], [2, 3]] if model.flips else [[]]
    with tempfile.TemporaryDirectory(dir=folder.parent) as out, torch.inference_mode():
        network(torch.zeros(1, 3, *model.resized_to))  # warm-up
        started = time.perf_counter()
        for path in paths:
            photograph = Image.open(path).convert("RGB")
            small = np.array(photograph.resize(model.resized_to, Image.Resampling.BILINEAR))
            image = torch.tensor(((small - settings.means) / settings.deviations).T).float()[None]
            logits = sum(network(image.flip(axes)).flip(axes) for axes in mirrors) / len(mirrors)
            full = torch.nn.functional.interpolate(
                logits.sigmoid(), photograph.size, mode="bilinear"
            )
            mask = np.uint8(255) * (full[0, 0].T >= 0.5).numpy()
            images = [mask]
            if with_maps:
                p = full[0, 0].T
                entropy = (torch.special.entr(p) + torch.special.entr(1 - p)) * 255 / np.log(2)
                images += [
                    np.uint16(p * 65535),
                    np.uint8(entropy),
                    np.uint8(ndimage.label(mask)[0]),
                ]
            for number, pixels in enumerate(images):
                Image.fromarray(pixels).save(Path(out, f"{path.stem}-{number}.png"))
        return (time.perf_counter() - started) / len(paths)
