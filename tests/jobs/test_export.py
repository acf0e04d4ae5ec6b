import json
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import bundle

from mstk import jobs
from mstk.cases.images import CaseImages
from mstk.cases.table import CaseTable
from mstk.config.model import Model
from mstk.errors import InputError
from mstk.preparation.reading import read_prepared
from tests.helpers import blob_scan, load, random_unet, save, write_csv

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    return jobs.export(model, out=tmp_path_factory.mktemp("export"))


def predicted(model, cases, folder, **options):
    return jobs.predict(
        model, cases, out=folder, precision="float32", device="cpu", **options
    ).folder


@pytest.mark.parametrize("shape", [(24, 32, 16), (40, 16, 24)])
def test_onnx_runtime_gives_the_probabilities_of_predict(exported, model, tmp_path, shape):
    scan = save(tmp_path / "scan.nii", blob_scan(5, np.add(shape, (5, 5, 3)))[0])
    ours = load(predicted(model, scan, tmp_path / "out") / "scan" / "probability.nii.gz")
    images = CaseImages.on_grid_of(CaseTable.of_scan(scan, "flair").cases[0], "flair")
    image = read_prepared(images, Model.load(model)).image[None]
    (theirs,) = onnxruntime.InferenceSession(exported.onnx).run(["probability"], {"image": image})
    assert ours.max() > 0.9
    np.testing.assert_allclose(theirs[0, 0], ours[2:-3, 3:-2, 1:-2], atol=1e-4)


def test_the_onnx_file_names_no_folder(exported):
    assert b"site-packages" not in exported.onnx.read_bytes()


def test_monai_loads_the_bundle_with_its_weights(exported):
    options = {"bundle_dir": exported.bundle.parent, "workflow_type": "inference", "device": "cpu"}
    network = bundle.load("bundle", **options)
    image = torch.rand(1, 2, 16, 24, 32, generator=torch.Generator().manual_seed(0))
    session = onnxruntime.InferenceSession(exported.onnx)
    (logits,) = session.run(["logits"], {"image": image.numpy()})
    np.testing.assert_allclose(network(image).detach(), logits, atol=1e-4)


def test_monai_runs_the_bundle_from_another_folder_like_predict(exported, model, tmp_path):
    root = shutil.copytree(exported.bundle, tmp_path / "moved")
    save(tmp_path / "a.nii.gz", blob_scan(5)[0], np.diag([-0.9, 1.2, 1.5, 1]))
    cases = write_csv(tmp_path / "cases.csv", [{"id": "../a", "flair": "a.nii.gz"}])
    options = {"config_file": root / "configs/inference.json", "bundle_root": root}
    options |= {"meta_file": root / "configs/metadata.json", "dataset_dir": cases}
    options["device"] = "cpu"
    arguments = [f"--{key}={value}" for key, value in options.items()]
    done = subprocess.run(
        [sys.executable, "-m", "monai.bundle", "run", *arguments], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    (theirs,) = (root / "eval").iterdir()
    ours = predicted(model, cases, tmp_path / "out") / theirs.name
    assert load(ours / "mask.nii.gz").any()
    for name in ("mask.nii.gz", "probability.nii.gz"):
        np.testing.assert_allclose(load(theirs / name), load(ours / name), atol=1e-4)
        np.testing.assert_array_equal(nib.load(theirs / name).affine, nib.load(ours / name).affine)


@pytest.mark.parametrize("dims", [2, 3])
def test_classes_flips_and_blended_windows_survive_the_bundle(tmp_path, dims):
    torch.save(random_unet(dims=dims, outputs=3).state_dict(), tmp_path / "weights.pt")
    model = tmp_path / "model"
    jobs.import_weights([tmp_path / "weights.pt"], channels="flair", out=model)
    described = json.loads((model / "model.json").read_text())
    described["inference"] |= {"window": 16, "largest_window": None}
    described["preprocessing"]["mirror_axes"] = [1]
    described["classes"][0]["name"] = "%nothing::$1/0"
    (model / "model.json").write_text(json.dumps(described))
    scan, root = save(tmp_path / "a.nii", blob_scan(5)[0]), tmp_path / "export" / "bundle"
    jobs.export(model, out=root.parent, flips=True)
    workflow = bundle.create_workflow(
        config_file=str(root / "configs/inference.json"),
        workflow_type="inference",
        bundle_root=str(root),
        dataset_dir=str(scan),
        device="$torch.device('cpu')",
    )
    assert workflow.check_properties() == []
    workflow.run()
    ours = load(predicted(model, scan, tmp_path / "out", flips=True) / "a/probability.nii.gz")
    np.testing.assert_allclose(load(root / "eval/a/probability.nii.gz"), ours, atol=1e-4)


def test_a_file_of_the_users_is_not_replaced(model, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        jobs.export(model, out=tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "mine"
