import json

import numpy as np
import pytest

from mstk import arrays, jobs
from mstk.errors import InputError
from tests.helpers import contents, load, make_ensembles, read_csv, save, write_csv


@pytest.fixture
def table(tmp_path):
    return make_ensembles(tmp_path / "in", count=1)


def members_of(table):
    return np.moveaxis(load(table.parent / "s0-members.nii"), -1, 0)


def test_maps_are_written_inherited_and_never_left_outdated(table, tmp_path):
    out = jobs.uncertainty(table, out=tmp_path / "a", maps="MI, ddu").folder
    again = jobs.uncertainty(out, out=tmp_path / "b").folder
    for name in ("mi", "ddu"):
        expected = arrays.measure(members_of(table)).map(name)
        np.testing.assert_array_equal(load(again / f"s0/{name}.nii.gz"), expected)
    jobs.uncertainty(table, out=out, threshold=0.3, maps=["mi"])
    assert (out / "s0/mi.nii.gz").exists()
    assert not (out / "s0/ddu.nii.gz").exists()


def test_a_rerun_leaves_the_users_own_files_alone(table, tmp_path):
    out = jobs.uncertainty(table, out=tmp_path / "out").folder
    for name in ("removed.csv", "s0/nc.nii.gz"):
        (out / name).write_text("mine")
    for options in ({"maps": "nc"}, {"remove_above": 0.5}):
        with pytest.raises(InputError, match="did not write"):
            jobs.uncertainty(table, out=out, **options)
    jobs.uncertainty(table, out=out)
    assert (out / "removed.csv").read_text() == "mine"


def test_predict_writes_maps(model, cohort, tmp_path):
    out = jobs.predict(model, cohort, out=tmp_path / "out", split="test", maps="eoe").folder
    entropy = load(out / "s2/uncertainty.nii.gz")
    np.testing.assert_allclose(load(out / "s2/eoe.nii.gz"), entropy, atol=1e-5)
    with pytest.raises(InputError, match="threshold per member"):
        jobs.predict(model, cohort, out=tmp_path / "other", maps="ddu_plus")


def test_a_filter_removes_lesions_from_all_that_follows_and_can_be_lifted(table, tmp_path):
    plain = jobs.uncertainty(table, out=tmp_path / "plain").folder
    rows = read_csv(plain / "lesions.csv")
    doubtful = [row for row in rows if float(row["ddu"]) > 0.7]
    assert 0 < len(doubtful) < len(rows)
    out = jobs.uncertainty(plain, out=tmp_path / "filtered", remove_above=0.7).folder

    gone = np.isin(load(plain / "s0/lesions.nii.gz"), [int(row["lesion"]) for row in doubtful])
    np.testing.assert_array_equal(
        load(out / "s0/mask.nii.gz"), load(plain / "s0/mask.nii.gz") * ~gone
    )
    assert read_csv(out / "removed.csv") == [
        {name: cell for name, cell in row.items() if name != "lesion"} for row in doubtful
    ]
    assert json.loads((out / "run.json").read_text())["filter"] == {"measure": "ddu", "above": 0.7}
    scored = read_csv(jobs.evaluate(out, out=tmp_path / "e", figures=False).folder / "lesions.csv")
    kept = read_csv(out / "lesions.csv")
    assert (
        len(kept)
        == len(rows) - len(doubtful)
        == int(read_csv(out / "cases.csv")[0]["lesion_count"])
    )
    assert [{name: row[name] for name in kept[0]} for row in scored if row["lesion"]] == kept

    assert contents(jobs.uncertainty(out, out=tmp_path / "same").folder) == contents(out)
    lifted = jobs.uncertainty(out, out=tmp_path / "same", remove_above=np.inf).folder
    assert contents(lifted) == contents(plain)


def test_member_thresholds_add_ddu_plus_to_results_and_scores(table, tmp_path):
    out = jobs.uncertainty(table, out=tmp_path / "out", member_thresholds="0.5,0.5,0.5").folder
    rows = read_csv(out / "lesions.csv")
    assert [row["ddu_plus"] for row in rows] == [row["ddu"] for row in rows] != []
    summary = jobs.evaluate(out, out=tmp_path / "e", figures=False).summary["1"]
    assert summary["lesion_f1_rauc_ddu_plus"].mean == summary["lesion_f1_rauc_ddu"].mean


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maps": "../x"}, "Choose from nc, eoe"),
        ({"maps": "ddu_plus"}, "threshold per member"),
        ({"remove_by": "vvc"}, "needs a limit"),
        ({"remove_above": 0.5, "remove_by": "global_iou"}, "cannot be used here"),
        ({"remove_above": np.nan}, "finite"),
        ({"member_thresholds": "0.5,0.4"}, "2 member thresholds for 3"),
        ({"member_thresholds": "0.5,x"}, "Give numbers"),
        ({"member_thresholds": [0.5, 0.5, 2]}, "less than or equal to 1"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(table, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        jobs.uncertainty(table, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_one_member_is_not_silently_left_unfiltered(table, tmp_path):
    save(tmp_path / "p.nii", members_of(table)[0])
    with pytest.raises(InputError, match="needs a second member"):
        jobs.uncertainty(
            write_csv(tmp_path / "one.csv", [{"id": "a", "members": "p.nii"}]),
            out=tmp_path / "out",
            remove_above=0.5,
        )


def test_the_reference_ensembles_candidates_hold_missed_lesions(data, tmp_path):
    out = jobs.uncertainty(data / "ensemble", out=tmp_path / "out").folder
    rows, numbers = read_csv(out / "candidates.csv"), load(out / "lj26/candidates.nii.gz")
    truth = load(data / "ensemble/label.nii.gz") > 0
    assert [int(row["voxels"]) for row in rows] == np.bincount(numbers.ravel())[1:].tolist()
    assert {int(r["candidate"]) for r in rows if r["type"] != "FP"} == set(numbers[truth]) - {0}
    scored = read_csv(jobs.evaluate(out, out=tmp_path / "e", figures=False).folder / "lesions.csv")
    supports = [int(row["support"]) for row in scored if row["type"] == "missed"]
    assert (len(supports), np.count_nonzero(supports)) == (8, 3)
