"""Times nnU-Net's predictor on the CPU, from a scan to its mask. It runs in its own environment.

    own|published WORK TEST_SCAN TRAINING_SCAN TRAINING_LABEL

`own` is the network that nnU-Net plans for the training scan, and `published` ten MONAI U-Nets
on windows of 96³. The weights are untrained, which does not change the time.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

DATASET = {
    "channel_names": {"0": "FLAIR"},
    "labels": {"background": 0, "lesion": 1},
    "numTraining": 1,
    "file_ending": ".nii.gz",
}


def plan(work: Path, scan: str, label: str) -> dict:
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(work / name)
    raw = work / "raw" / "Dataset001_MS"
    for source, name in ((scan, "imagesTr/a_0000.nii.gz"), (label, "labelsTr/a.nii.gz")):
        (raw / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, raw / name)
    (raw / "dataset.json").write_text(json.dumps(DATASET))
    planned = work / "preprocessed" / raw.name / "nnUNetPlans.json"
    if not planned.is_file():
        from nnunetv2.experiment_planning import plan_and_preprocess_api as api

        api.extract_fingerprints([1], num_processes=1)
        api.plan_experiments([1])
    return json.loads(planned.read_text())


def main(kind: str, work: str, scan: str, *training: str) -> None:
    plans = plan(Path(work), *training)

    import torch
    from monai.networks.nets import UNet
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    settings = plans["configurations"]["3d_fullres"]
    if kind == "own":
        described, step, members = settings["architecture"], 0.5, 1
        network = get_network_from_plans(*described.values(), 1, 2, deep_supervision=False)
    else:
        settings["patch_size"], step, members = [96] * 3, 0.75, 10
        network = UNet(3, 1, 2, (32, 64, 128, 256), (2, 2, 2), norm="batch")
    manager, cpu = PlansManager(plans), torch.device("cpu")
    predictor = nnUNetPredictor(step, use_mirroring=False, device=cpu, allow_tqdm=False)
    configuration, weights = (
        manager.get_configuration("3d_fullres"),
        [network.state_dict()] * members,
    )
    predictor.manual_initialization(network, manager, configuration, weights, DATASET, "", None)
    started = time.perf_counter()
    image, properties = manager.image_reader_writer_class().read_images([scan])
    predictor.predict_single_npy_array(image, properties, None, str(Path(work, "mask")))
    print(json.dumps(time.perf_counter() - started))


if __name__ == "__main__":
    main(*sys.argv[1:])
