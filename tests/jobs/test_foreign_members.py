"""Predictions as other programs save them must give what the same members give as one 4D image."""

import pickle

import nibabel as nib
import numpy as np
import pytest

from mstk import arrays, jobs
from mstk.errors import InputError
from tests.helpers import (
    ORIENTATIONS,
    load,
    read_csv,
    save,
    smooth_classes,
    smooth_members,
    write_csv,
)

CUBE = (12, 12, 12)  # The shape alone tells nothing about the order of its axes.
AFFINE = np.array([[0, 0, -2, 30], [-1, 0, 0, 5], [0, 1.5, 0, -8], [0, 0, 0, 1.0]])


def run(folder, job=jobs.uncertainty, **row):
    table = write_csv(folder / "in.csv", [{"id": "a", **row}])
    return job(table, out=folder / job.__name__).folder


def assert_same_lesions(out, members, affine=AFFINE, **options):
    expected = arrays.measure(members, **options)
    rows = read_csv(out / "lesions.csv")
    assert len(rows) > 2
    np.testing.assert_allclose([float(row["ddu"]) for row in rows], expected.lesions["ddu"], 1e-6)
    np.testing.assert_array_equal(load(out / "a/mask.nii.gz") > 0, expected.mask() > 0)
    np.testing.assert_allclose(nib.load(out / "a/mask.nii.gz").affine, affine)


def save_folds(folder, softmax, affine=AFFINE, *, reorient=False, masks=True):
    """As nnU-Net v2's NibabelIO and NibabelIOWithReorient do."""
    for fold, member in enumerate(softmax):
        image = nib.Nifti1Image(np.moveaxis(member, 0, -1), affine)
        stored = nib.as_closest_canonical(image) if reorient else image
        (folder / f"fold_{fold}").mkdir(parents=True)
        np.savez_compressed(
            folder / f"fold_{fold}/a.npz", probabilities=np.asarray(stored.dataobj).T
        )
        (folder / f"fold_{fold}/a.pkl").write_bytes(b"never opened")
        if masks:
            save(folder / f"fold_{fold}/a.nii.gz", member.argmax(axis=0).astype(np.uint8), affine)


def binary_softmax(shape=CUBE):
    members = smooth_members(0, shape)
    return np.stack([1 - members, members], axis=1)


@pytest.mark.parametrize("reorient", [False, True])
@pytest.mark.parametrize("shape", [CUBE, (14, 12, 10)])
def test_nnunet_folds_land_on_their_scans_grid(tmp_path, shape, reorient):
    save_folds(tmp_path, softmax := binary_softmax(shape), reorient=reorient)
    assert_same_lesions(run(tmp_path, members="fold_*/a.npz"), softmax[:, 1])


def test_reoriented_folds_are_placed_in_every_orientation(tmp_path):
    softmax = binary_softmax()[:2]
    for number, turn in enumerate(ORIENTATIONS[::5]):
        affine = nib.orientations.inv_ornt_aff(turn, CUBE)
        save_folds(tmp_path / str(number), softmax, affine, reorient=True)
        assert_same_lesions(
            run(tmp_path / str(number), members="fold_*/a.npz"), softmax[:, 1], affine
        )


def test_with_empty_masks_the_plans_tell_the_orientation(tmp_path):
    faint = smooth_members(0, CUBE) * 0.4
    save_folds(tmp_path, np.stack([1 - faint, faint], axis=1), reorient=True)
    (tmp_path / "fold_0/plans.json").write_text('{"image_reader_writer": "NibabelIOWithReorient"}')
    found = load(run(tmp_path, members="fold_*/a.npz") / "a/probability.nii.gz")
    np.testing.assert_allclose(found, faint.mean(axis=0), atol=1e-6)


def test_without_nnunets_masks_the_scan_gives_the_grid(tmp_path, caplog):
    save_folds(tmp_path, softmax := binary_softmax(), masks=False)
    with pytest.raises(InputError, match="does not say where its voxels lie"):
        run(tmp_path, members="fold_*/a.npz")
    save(tmp_path / "flair.nii", softmax[0, 0], AFFINE)
    assert_same_lesions(run(tmp_path, members="fold_*/a.npz", flair="flair.nii"), softmax[:, 1])
    assert "cannot be checked" in caplog.text


def test_folds_that_contradict_their_masks_or_overlap_are_refused(tmp_path):
    save_folds(tmp_path / "x", softmax := binary_softmax())
    for fold, member in enumerate(softmax):
        np.savez(tmp_path / f"x/fold_{fold}/a.npz", probabilities=member)  # not reversed
    with pytest.raises(InputError, match="do not give the masks"):
        run(tmp_path / "x", members="fold_*/a.npz")
    save_folds(tmp_path / "y", softmax[:, [1, 1]])
    with pytest.raises(InputError, match="region-based"):
        run(tmp_path / "y", members="fold_*/a.npz")


def test_one_nnunet_file_serves_as_a_probability(tmp_path):
    save_folds(tmp_path, softmax := binary_softmax())
    save(tmp_path / "p.nii", softmax[0, 1], AFFINE)
    save(tmp_path / "both.nii", np.moveaxis(softmax[0], 0, -1), AFFINE)
    first, *others = (
        read_csv(
            run(tmp_path, jobs.evaluate, probability=name, label="fold_1/a.nii.gz") / "metrics.csv"
        )
        for name in ("p.nii", "both.nii", "fold_0/a.npz")
    )
    assert others == [first, first]
    assert first[0]["ece"]


@pytest.mark.parametrize("form", ["nnunet", "softmax", "foreground"])
def test_several_classes_take_the_truths_label_values(tmp_path, form):
    *softmax, true = smooth_classes(0, CUBE, members=5)
    truth = np.array([0, 2, 5], np.uint8)[true.argmax(axis=0)]
    save_folds(tmp_path, softmax)
    for fold, member in enumerate(softmax):
        save(tmp_path / f"m{fold}.nii", np.moveaxis(member[form == "foreground" :], 0, -1), AFFINE)
    row = {"members": "fold_*/a.npz" if form == "nnunet" else "m?.nii"}
    out = run(tmp_path, **row, label=save(tmp_path / "label.nii", truth, AFFINE).name)
    assert_same_lesions(out, softmax, class_axis=1)
    expected = arrays.measure(softmax, class_axis=1, labels=[2, 5]).mask()
    np.testing.assert_array_equal(load(out / "a/mask.nii.gz"), expected)
    direct, after = (
        read_csv(jobs.evaluate(source, out=tmp_path / "e", figures=False).folder / "metrics.csv")
        for source in (tmp_path / "in.csv", out)
    )
    assert [row["class"] for row in direct] == ["2", "5"]
    assert direct == after


def test_named_classes_need_their_order_and_a_case_with_fewer_classes_fails(tmp_path):
    softmax = smooth_classes(0, CUBE, members=1)[0]
    for name, values in {"a": softmax, "b": softmax, "c": binary_softmax()[0]}.items():
        save(tmp_path / f"{name}.nii", np.moveaxis(values, 0, -1))
    truth = {
        f"label_{name}": save(tmp_path / f"{name}.nii", np.uint8(softmax.argmax(axis=0) == n)).name
        for n, name in enumerate(("necrosis", "edema"), start=1)
    }
    table = write_csv(
        tmp_path / "in.csv", [{"id": n, "probability": f"{n}.nii", **truth} for n in "abc"]
    )
    with pytest.raises(InputError, match="--classes"):
        jobs.evaluate(table, out=tmp_path / "out")
    result = jobs.evaluate(table, out=tmp_path / "out", classes="Necrosis,edema", figures=False)
    assert min(scores["dsc"].mean for scores in result.summary.values()) > 0.8
    assert "1 class(es) besides the background, not 2" in result.failures["c"]


def test_members_must_lie_on_the_scan_and_the_results_take_its_order(tmp_path):
    members = smooth_members(0, (14, 12, 10))
    save(tmp_path / "p.nii", np.moveaxis(members, 0, -1), AFFINE)
    save(tmp_path / "elsewhere.nii", members[0])
    with pytest.raises(InputError, match=r"mm from|voxels, against"):
        run(tmp_path, members="p.nii", flair="elsewhere.nii")
    scan = nib.as_closest_canonical(nib.Nifti1Image(members.mean(axis=0), AFFINE))
    nib.save(scan, tmp_path / "flair.nii")
    out = run(tmp_path, members="p.nii", flair="flair.nii")
    np.testing.assert_allclose(load(out / "a/probability.nii.gz"), scan.get_fdata(), atol=1e-6)


def test_a_lost_member_is_named_and_a_replaced_one_is_noticed(tmp_path, caplog):
    members = smooth_members(0, CUBE)
    for index, member in enumerate(members):
        save(tmp_path / f"p{index}.nii", member)
    label = save(tmp_path / "label.nii", np.uint8(members[0] > 0.5)).name
    rows = [
        {"id": n, "members": p, "label": label} for n, p in [("a", "p?.nii"), ("b", "p[01].nii")]
    ]
    out = jobs.uncertainty(write_csv(tmp_path / "in.csv", rows), out=tmp_path / "out").folder
    assert "4 member(s), but b has 2" in caplog.text
    assert [row["member_count"] for row in read_csv(out / "cases.csv")] == ["4", "2"]
    save(tmp_path / "p3.nii", members[0])
    failures = jobs.evaluate(out, out=tmp_path / "e", figures=False).failures
    assert list(failures) == ["a"]
    assert "has changed" in failures["a"]


def test_one_members_softmax_is_not_taken_for_two_members(tmp_path):
    save(tmp_path / "p.nii", np.moveaxis(binary_softmax()[0], 0, -1))
    with pytest.raises(InputError, match="classes of one member"):
        run(tmp_path, members="p.nii")


def published(members, brain, truth, *, logits):
    arrays = {"shape": brain.shape, "affine": AFFINE, "targets": truth[brain].astype(np.float32)}
    arrays["brain_location"] = np.where(brain)
    if logits:
        members = np.log(np.stack([1 - members, members], axis=1).astype(float)) + 3
    name = "pred_logits" if logits else "pred_probs"
    return arrays | {"output_shape": members.shape, name: members[..., brain].ravel()}


@pytest.mark.parametrize("logits", [False, True])
def test_a_published_file_gives_members_truth_and_region(tmp_path, logits):
    *members, true = smooth_members(0, (14, 12, 10), members=5)
    brain = np.pad(np.ones((12, 9, 9), bool), [(1, 1), (0, 3), (1, 0)])
    truth = (true > 0.5) & brain
    np.savez(tmp_path / "a_pred.npz", **published(np.array(members), brain, truth, logits=logits))
    out = run(tmp_path, members="a_pred.npz")
    assert_same_lesions(out, members * brain)
    assert not load(out / "a/probability.nii.gz")[~brain].any()
    measured = arrays.measure(members * brain)
    expected = arrays.score(measured, truth, spacing_mm=(1, 1.5, 2), region=brain).metrics
    for source in (tmp_path / "in.csv", out):
        found = jobs.evaluate(source, out=tmp_path / "e", figures=False).summary["1"]
        assert {k: v.mean for k, v in found.items()} == pytest.approx(
            expected, abs=1e-5, nan_ok=True
        )


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["affine", "shape", "pred_probs", "targets", "probabilities"])
def test_nothing_is_unpickled(tmp_path, name):
    trap, brain = Trap(tmp_path / "sprung"), np.ones(CUBE, bool)
    good = (
        {}
        if name == "probabilities"
        else published(smooth_members(0, CUBE), brain, brain, logits=False)
    )
    np.savez(tmp_path / "a.npz", **good | {name: np.array([trap], object)})
    with pytest.raises(InputError, match="pickled objects are never loaded"):
        run(tmp_path, members="a.npz")
    assert not trap.path.exists()
    pickle.loads(pickle.dumps(trap))
    assert trap.path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (12, 12, 11)}, "do not fit"),
        ({"pred_probs": np.zeros(5)}, "do not fit"),
        ({"affine": np.zeros((4, 4))}, "places no voxels"),
        ({"brain_location": np.zeros((3, 12**3), int)}, "in C order"),
        ({"pred_probs": np.full(4 * 12**3, np.nan)}, "NaN"),
    ],
)
def test_a_published_file_that_does_not_add_up_is_refused(tmp_path, change, message):
    brain = np.ones(CUBE, bool)
    np.savez(
        tmp_path / "a.npz",
        **published(smooth_members(0, CUBE), brain, brain, logits=False) | change,
    )
    with pytest.raises(InputError, match=message):
        run(tmp_path, members="a.npz")


def test_other_and_truncated_archives_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", softmax=binary_softmax()[0])
    with pytest.raises(InputError, match="holds softmax"):
        run(tmp_path, members="a.npz")
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:999])
    with pytest.raises(InputError, match="truncated or damaged"):
        run(tmp_path, members="a.npz")
