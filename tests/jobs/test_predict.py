import gc
import itertools
import json
import shutil
import tempfile
from functools import partial

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.inferers import SliceInferer, sliding_window_inference
from monai.transforms import NormalizeIntensity
from safetensors.torch import load_file, save_file
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from mstk import jobs
from mstk.errors import InputError
from mstk.networks.backend import Backend
from tests.helpers import (
    ORIENTATIONS,
    blob_scan,
    contents,
    dice,
    load,
    make_cohort,
    random_unet,
    read_csv,
    save,
    write_csv,
)


def imported(folder, networks, channels="flair", **options):
    paths = [folder / f"{index}.pt" for index in range(len(networks))]
    for network, path in zip(networks, paths, strict=True):
        torch.save(network.state_dict(), path)
    jobs.import_weights(paths, channels=channels, out=folder / "model", **options)
    return folder / "model"


@torch.no_grad()
def monai_probability(networks, scan, window):
    box = ndimage.find_objects((scan != 0).astype(int))[0]
    image = NormalizeIntensity(nonzero=True)(scan[box][None].copy()).as_tensor()[None]
    members = []
    for network in networks:
        if network.dimensions == 2:
            logits = SliceInferer(2, (window, window), mode="gaussian")(image, network)[0]
        else:
            logits = sliding_window_inference(image, window, 1, network, 0.25, "gaussian")[0]
        members.append(logits.sigmoid()[0] if len(logits) == 1 else logits.softmax(0)[1])
    probability = np.zeros_like(scan)
    probability[box] = torch.stack(members).mean(0).numpy()
    return probability * (scan != 0)


@pytest.mark.parametrize("window", [16, 24, 48])
@pytest.mark.parametrize(
    "options", [{}, {"outputs": 2}, {"norm": "instance"}, {"dims": 2}], ids=str
)
def test_fixed_float32_windows_equal_monai(tmp_path, options, window):
    networks, scan = [random_unet(seed, **options) for seed in (0, 1)], blob_scan(0)[0]
    path = save(tmp_path / "scan.nii.gz", scan, np.diag([-1, 1, 2, 1]))
    jobs.predict(
        imported(tmp_path, networks), path, out=tmp_path / "out", window=window, precision="float32"
    )
    expected = monai_probability(networks, scan, window)
    np.testing.assert_allclose(load(tmp_path / "out/scan/probability.nii.gz"), expected, atol=1e-5)


def test_flips_average_each_members_logits_over_all_mirror_images(tmp_path):
    network, scan = random_unet(), blob_scan(0)[0][2:26, 3:27, 1:17]
    model, path = imported(tmp_path, [network]), save(tmp_path / "scan.nii", scan)
    jobs.predict(model, path, out=tmp_path / "out", flips=True, precision="float32")
    image = torch.from_numpy((scan - scan.mean()) / scan.std())[None, None]
    subsets = [axes for count in range(4) for axes in itertools.combinations((2, 3, 4), count)]
    logits = torch.cat([network(image.flip(axes)).flip(axes) for axes in subsets]).detach()
    probability = load(tmp_path / "out/scan/probability.nii.gz")
    np.testing.assert_allclose(probability, logits.mean(0)[0].sigmoid(), atol=1e-5)


def test_only_a_scan_unlike_the_training_scans_gets_a_warning(model, tmp_path, caplog):
    scan = blob_scan(2)[0]
    striped = scan * np.where(np.arange(26) % 8 < 3, 1.6, 1).astype(np.float32)
    scans = {"same": (scan * 30, 1), "thick": (scan[:, :, ::3], 3), "striped": (striped, 1)}
    rows = [
        {"id": name, "flair": save(tmp_path / f"{name}.nii", values, np.diag([1, 1, mm, 1]))}
        for name, (values, mm) in scans.items()
    ]
    jobs.predict(model, write_csv(tmp_path / "in.csv", rows), out=tmp_path / "out")
    same, thick, other = (row["warning"] for row in read_csv(tmp_path / "out/cases.csv"))
    assert same == ""
    assert "its spacing is 1×1×3 mm, against 1×1×1" in thick
    assert "its flair has another intensity profile" in other
    assert f"thick is unlike the training scans: {thick}" in caplog.text


def test_members_that_disagree_more_than_in_training_give_a_warning(model, cohort, tmp_path):
    changed = shutil.copytree(model, tmp_path / "model")
    for member in (1, 2):
        weights = load_file(changed / f"member-{member}.safetensors")
        weights["head.conv.bias"][:8] += 50 if member == 1 else -50
        save_file(weights, changed / f"member-{member}.safetensors")
    jobs.predict(changed, cohort, out=tmp_path / "out", split="test")
    assert read_csv(tmp_path / "out/cases.csv")[0]["warning"].startswith("its psu is 0.")


def test_the_published_network_equals_monai_on_a_real_scan(data, tmp_path):
    network = random_unet(widths=(32, 64, 128, 256), strides=(2, 2, 2))
    path = data / "ms" / "lj26" / "flair.nii.gz"
    jobs.predict(
        imported(tmp_path, [network]), path, out=tmp_path / "out", window=96, precision="float32"
    )
    expected = monai_probability([network], np.ascontiguousarray(load(path)), 96)
    np.testing.assert_allclose(load(tmp_path / "out/flair/probability.nii.gz"), expected, atol=1e-4)


def test_the_default_precision_keeps_the_masks(model, cohort, results, tmp_path):
    if Backend.choose().dtype == torch.float32:
        pytest.skip("the default precision is float32 here")
    jobs.predict(model, cohort, out=tmp_path, precision="float32")
    masks = [[load(f / f"s{n}" / "mask.nii.gz") > 0 for n in range(3)] for f in (results, tmp_path)]
    assert dice(*np.array(masks)) >= 0.995


def test_the_tables_describe_the_images(results):
    case = read_csv(results / "cases.csv")[2]
    names = ("prediction", "probability", "uncertainty", "lesions")
    mask, probability, uncertainty, numbers = (load(results / case[name]) for name in names)
    assert (mask.dtype, probability.dtype) == (np.uint8, np.float32)
    np.testing.assert_array_equal(mask, numbers > 0)
    assert probability[mask > 0].min() >= 0.5
    entropy = special.entr(probability) + special.entr(1 - probability)
    np.testing.assert_allclose(uncertainty, entropy, atol=1e-6)
    rows = [row for row in read_csv(results / "lesions.csv") if row["id"] == "s2"]
    assert int(case["lesion_count"]) == len(rows) == numbers.max() > 0
    assert float(case["lesion_volume_ml"]) == pytest.approx(mask.sum() / 1000)
    for row in rows:
        centroid = np.argwhere(numbers == int(row["lesion"])).mean(axis=0)
        assert [float(row[f"{axis}_mm"]) for axis in "xyz"] == pytest.approx(centroid)
    assert (results / case["flair"]).is_file()


def test_all_48_orientations_and_an_oblique_one_give_the_same_mask(model, results, tmp_path):
    upright = nib.Nifti1Image(blob_scan(2)[0], np.eye(4))
    tilt = nib.affines.from_matvec(Rotation.from_rotvec([0.2, 0.1, -0.3]).as_matrix(), [4, 5, 6])
    scans = [*map(upright.as_reoriented, ORIENTATIONS), nib.Nifti1Image(upright.dataobj, tilt)]
    for index, scan in enumerate(scans):
        nib.save(scan, tmp_path / f"{index}.nii")
    table = write_csv(tmp_path / "all.csv", [{"id": n, "flair": f"{n}.nii"} for n in range(49)])
    jobs.predict(model, table, out=tmp_path / "out")
    expected = load(results / "s2" / "mask.nii.gz")
    for index, scan in enumerate(scans):
        mask = nib.load(tmp_path / "out" / str(index) / "mask.nii.gz")
        np.testing.assert_allclose(mask.affine, scan.affine, atol=1e-6)
        np.testing.assert_array_equal(nib.as_closest_canonical(mask).dataobj, expected)


def test_another_spacing_is_resampled_and_restored(model, tmp_path):
    scan, label = (v.repeat(2, axis=0).repeat(2, axis=1)[:, :, ::2] for v in blob_scan(2))
    path = save(tmp_path / "thick.nii.gz", scan, np.diag([0.5, 0.5, 2, 1]))
    jobs.predict(model, path, out=tmp_path / "out")
    mask, probability = (load(tmp_path / f"out/thick/{n}.nii.gz") for n in ("mask", "probability"))
    assert dice(mask > 0, label > 0) > 0.75
    found, _ = ndimage.label(probability >= 0.5, ndimage.generate_binary_structure(3, 2))
    ten_mm3 = np.bincount(found.ravel()) >= 20
    np.testing.assert_array_equal(mask, (found > 0) & ten_mm3[found])


def test_nan_voxels_are_counted_and_do_not_hide_the_lesions(model, tmp_path, caplog):
    scan, label = blob_scan(2)
    scan[3, 4, 2:5] = np.nan, np.inf, -np.inf
    jobs.predict(model, save(tmp_path / "scan.nii", scan), out=tmp_path / "out")
    assert "3 NaN or infinite voxels" in caplog.text
    assert dice(load(tmp_path / "out/scan/mask.nii.gz") > 0, label > 0) > 0.85


def test_a_constant_background_counts_as_outside(model, tmp_path, caplog):
    scan = blob_scan(2)[0]
    path = save(tmp_path / "scan.nii", (scan - scan.mean()) / scan.std())
    jobs.predict(model, path, out=tmp_path / "out", precision="float32")
    assert "has a background of -" in caplog.text
    assert not load(tmp_path / "out/scan/probability.nii.gz")[scan == 0].any()
    assert dice(load(tmp_path / "out/scan/mask.nii.gz") > 0, blob_scan(2)[1] > 0) > 0.9


def test_odd_headers_cost_only_their_own_case(model, tmp_path):
    for name in ("meter", "micron", "mm"):
        image = nib.Nifti1Image(blob_scan(0)[0], np.eye(4))
        image.header.set_xyzt_units(name)
        image.header["qform_code"], image.header["quatern_b"], image.header["quatern_c"] = (
            1,
            0.8,
            0.8,
        )
        nib.save(image, tmp_path / f"{name}.nii")
    rows = [
        {"id": name[:6], "flair": f"{name}.nii"} for name in ("meter", "micron", "mm", "x" * 300)
    ]
    result = jobs.predict(model, write_csv(tmp_path / "in.csv", rows), out=tmp_path / "out")
    assert result.done == ("mm",)
    assert "0.001×0.001×0.001 mm are too far" in result.failures["micron"]


def test_an_interrupted_run_still_guards_its_results(model, cohort, tmp_path):
    def interrupt(task, done, *_):
        if task == "Predicting" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jobs.predict(model, cohort, out=tmp_path, progress=interrupt)
    assert {row["status"] for row in read_csv(tmp_path / "cases.csv")} == {"pending"}
    with pytest.raises(InputError, match="results of other scans"):
        jobs.predict(model, cohort, out=tmp_path, split="test")
    assert len(jobs.predict(model, cohort, out=tmp_path).done) == 3


def test_bad_scans_cost_only_themselves(model, tmp_path):
    cases = make_cohort(tmp_path, ["test"] * 5)
    truncated = tmp_path / "s1" / "flair.nii.gz"
    truncated.write_bytes(truncated.read_bytes()[:5000])
    save(tmp_path / "s3" / "flair.nii.gz", blob_scan(0)[0] * 0)
    result = jobs.predict(model, cases, out=tmp_path / "out")
    assert result.done == ("s0", "s2", "s4")
    rows = read_csv(tmp_path / "out" / "cases.csv")
    assert [row["status"] for row in rows] == ["ok", "failed", "ok", "failed", "ok"]
    assert "flair.nii.gz is truncated" in rows[1]["message"]
    assert "is blank" in rows[3]["message"]
    assert rows[1]["lesion_count"] == ""
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names - {".mstk"} == {
        "s0",
        "s2",
        "s4",
        "cases.csv",
        "lesions.csv",
        "candidates.csv",
        "run.json",
    }


def test_a_wrong_channel_count_is_refused_and_nothing_is_written(cohort, model, tmp_path):
    two_channels = imported(tmp_path, [random_unet(channels=2)], "flair,t1")
    stacked = save(tmp_path / "both.nii", np.stack([blob_scan(0)[0]] * 2, axis=-1))
    for used, cases, message in [
        (two_channels, cohort, "no column 't1'"),
        (two_channels, cohort.parent / "s0" / "flair.nii.gz", "model needs 2: flair, t1"),
        (model, stacked, "both: .*both.nii holds 2 volumes"),
    ]:
        with pytest.raises(InputError, match=message):
            jobs.predict(used, cases, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_dropout_passes_differ_and_do_not_depend_on_the_cohort(cohort, tmp_path):
    model = imported(tmp_path, [random_unet(dropout=0.2)], dropout=0.2)
    jobs.predict(model, cohort, out=tmp_path / "all", samples=4)
    jobs.predict(model, cohort, out=tmp_path / "one", samples=4, split="test")
    assert contents(tmp_path / "one" / "s2") == contents(tmp_path / "all" / "s2")
    assert float(read_csv(tmp_path / "one" / "cases.csv")[0]["psu"]) > 0
    assert (
        json.loads((tmp_path / "one/run.json").read_text())["networks"]["inference"]["samples"] == 4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 5}, "without dropout"),
        ({"window": 30}, "multiple of 4"),
        ({"precision": "half"}, "auto or float32"),
        ({"split": "val"}, "its splits: test, train"),
    ],
)
def test_unsuitable_options_are_refused(model, cohort, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        jobs.predict(model, cohort, out=tmp_path, **options)


def test_ids_stay_text_and_the_users_columns_survive(model, cohort, tmp_path):
    scan = cohort.parent / "s0" / "flair.nii.gz"
    rows = [{"id": name, "flair": scan, "status": "RRMS"} for name in ("../x", "=1+1", "run.json")]
    jobs.predict(model, write_csv(tmp_path / "in.csv", rows), out=tmp_path / "deep" / "out")
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["out"]
    written = read_csv(tmp_path / "deep/out/cases.csv")
    assert [(row["id"], row["input_status"]) for row in written] == [
        ("../x", "RRMS"), ("'=1+1", "RRMS"), ("run.json", "RRMS"),
    ]  # fmt: skip
    assert jobs.uncertainty(tmp_path / "deep/out", out=tmp_path / "again").done == (
        "../x", "=1+1", "run.json",
    )  # fmt: skip


def test_neither_inputs_nor_other_results_are_overwritten(model, cohort, tmp_path):
    data = shutil.copytree(cohort.parent, tmp_path / "data")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "lesions.csv").write_text("my own work")
    jobs.predict(model, data / "s0" / "flair.nii.gz", out=tmp_path / "out")
    before = contents(tmp_path)
    for cases, out, message in [
        (data, data, "overwrite the input"),
        (data, tmp_path / "mine", "already holds lesions.csv"),
        (data, data / "cases.csv" / "below", "is a file"),
        (data / "s1" / "flair.nii.gz", tmp_path / "out", r"results of other scans \(flair\)"),
    ]:
        with pytest.raises(InputError, match=message):
            jobs.predict(model, cases, out=out)
    jobs.predict(model, data / "s0" / "flair.nii.gz", out=tmp_path / "out")
    assert contents(tmp_path) == before


def test_no_scan_waits_for_the_garbage_collector(model, cohort, tmp_path):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        jobs.predict(model, cohort, out=tmp_path / "results")
        for job in (jobs.uncertainty, jobs.features, partial(jobs.evaluate, figures=False)):
            job(tmp_path / "results", out=tempfile.mkdtemp(dir=tmp_path))
        gc.collect()
        held = [each for thing in gc.garbage for each in gc.get_referents(thing)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert [each.shape for each in held if type(each) is np.ndarray and each.size > 5000] == []


def test_training_scans_are_marked_and_their_scores_warned_of(results, tmp_path, caplog):
    rows = read_csv(results / "cases.csv")
    assert {(row["split"], row["trained_on"]) for row in rows} == {("train", "yes"), ("test", "")}
    jobs.evaluate(results, out=tmp_path / "test", split="test", figures=False)
    assert "has learned" not in caplog.text
    jobs.evaluate(results, out=tmp_path / "all", figures=False)
    assert "has learned from 2 of these 3" in caplog.text
