import numpy as np
import torch

from mstk import jobs
from mstk.config.model import Model
from mstk.images.formats import open_image
from mstk.preparation.skull import HeadSample
from tests.helpers import TINY, load, random_unet, save, write_csv
from tests.motions import read


def sample(path):
    file = open_image(path)
    return HeadSample(file.read().astype(np.float32), file.grid)


def test_real_heads_and_bare_brains_are_told_apart(data):
    heads = [
        *data.glob("ms_visits/*/*.gz"),
        *data.glob("ms_clinical/*/*FLAIR*"),
        *data.glob("atlas/*t1*09c.nii.gz"),
    ]
    brains = [*data.glob("ms/*/flair.nii.gz"), *data.glob("ms/*/t1.nii.gz")]
    assert (len(heads), len(brains)) == (12, 10)
    for path in heads + brains:
        seen = sample(path)
        assert (seen.has_skull, seen.is_bare_brain) == (path in heads, path in brains), path


def test_only_a_model_of_bare_brains_minds_a_skull(data, model, tmp_path):
    assert not Model.load(model).skull_stripped
    scan, affine = read(data / "ms" / "lj07" / "flair.nii.gz")
    for name, values in (("flair", scan), ("label", load(data / "ms" / "lj07" / "label.nii.gz"))):
        save(tmp_path / f"{name}.nii", values[::3, ::3, ::3], affine @ np.diag([3, 3, 3, 1]))
    table = write_csv(tmp_path / "a.csv", [{"id": "a", "flair": "flair.nii", "label": "label.nii"}])
    assert jobs.train(table, out=tmp_path / "m", overrides=TINY, members=1, steps=1).skull_stripped


def test_a_skull_is_refused_unless_a_roi_removes_it(data, tmp_path):
    torch.save(random_unet().state_dict(), tmp_path / "weights.pt")
    model = tmp_path / "model"
    jobs.import_weights([tmp_path / "weights.pt"], channels="t1", out=model, skull_stripped=True)
    head, affine = read(data / "atlas" / "mni_icbm152_t1_tal_nlin_sym_09c.nii.gz")
    brain = load(data / "atlas" / "mni_icbm152_t1_tal_nlin_sym_09c_mask.nii.gz") > 0
    half = brain & (np.arange(len(brain)) < 90)[:, None, None]
    for name, values in {"head": head, "bare": head * brain, "roi": brain, "half": half}.items():
        save(
            tmp_path / f"{name}.nii",
            np.float32(values)[::2, ::2, ::2],
            affine @ np.diag([2, 2, 2, 1]),
        )
    listed = {"head": ("head", ""), "masked": ("head", "roi.nii"), "bare": ("bare", "half.nii")}
    rows = [{"id": name, "t1": f"{scan}.nii", "roi": roi} for name, (scan, roi) in listed.items()]
    result = jobs.predict(
        model, table := write_csv(tmp_path / "cases.csv", rows), out=tmp_path / "out"
    )
    assert list(result.failures) == ["head"]
    assert "HD-BET or SynthStrip" in result.failures["head"]
    masked, bare = (load(tmp_path / "out" / name / "probability.nii.gz") for name in result.done)
    np.testing.assert_array_equal(masked, bare)

    (tmp_path / "half.nii").replace(tmp_path / "roi.nii")
    jobs.predict(model, table, out=tmp_path / "out")
    again = load(tmp_path / "out" / "masked" / "probability.nii.gz")
    assert again.any()
    assert not again[46:].any()
