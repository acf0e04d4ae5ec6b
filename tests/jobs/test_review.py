import nibabel as nib
import numpy as np
import pytest
from typer.testing import CliRunner

from mstk import jobs
from mstk.cli.main import app
from mstk.errors import InputError
from tests.helpers import (
    ORIENTATIONS,
    TINY,
    contents,
    load,
    read_csv,
    save,
    smooth_classes,
    write_csv,
)
from tests.report.scenes import AFFINE, CANDIDATES, LESIONS, fingerprint_in, make_results, mask_of

HEADER = "id,kind,number,decision,mask,fingerprint"


def decide(results, *lines, name="decisions.csv", page="a"):
    """Each line gets the fingerprint that the scan's page has."""
    report = jobs.report(results, out=results.parent / "report").folder
    fingerprint = fingerprint_in(report / "scans" / f"{page}.html")
    (path := results.parent / name).write_text(
        "\n".join([HEADER, *(f"{line},{fingerprint}" for line in lines)])
    )
    return path


@pytest.fixture
def made(tmp_path):
    return make_results(tmp_path, ids=("a", "b"))


def test_decisions_correct_a_copy_of_the_masks_and_volumes(made, tmp_path):
    lines = (
        "a,lesion,2,reject,",
        "a,lesion,1,accept,",
        "a,candidate,1,accept,",
        "a,candidate,2,reject,",
    )
    decisions, before = decide(made, *lines), contents(made)
    arguments = ["review", made, decisions, "--out", tmp_path / "out"]
    shown = CliRunner().invoke(app, list(map(str, arguments)))
    assert (shown.exit_code, "Not every lesion of a" in shown.stderr) == (0, True)
    assert contents(made) == before

    expected = mask_of(LESIONS[1], LESIONS[3], CANDIDATES[1])
    a, b = read_csv(tmp_path / "out" / "cases.csv")
    np.testing.assert_array_equal(load(tmp_path / "out" / a["prediction"]), expected)
    np.testing.assert_array_equal(
        load(tmp_path / "out" / b["prediction"]), mask_of(*LESIONS.values())
    )
    assert float(a["lesion_volume_ml"]) == pytest.approx(expected.sum() * 8 / 1000)
    review_columns = "review_status", "lesions_rejected", "lesions_added"
    assert [[row[name] for name in review_columns] for row in (a, b)] == [
        ["partial", "1", "1"],
        [""] * 3,
    ]
    lesions = [row for row in read_csv(tmp_path / "out" / "lesions.csv") if row["id"] == "a"]
    assert sorted(float(row["ddu"]) for row in lesions) == pytest.approx([0, 0.2, 0.6])
    scores = jobs.evaluate(tmp_path / "out", out=tmp_path / "scores", figures=False).folder
    assert read_csv(scores / "metrics.csv")[0]["dsc"] == "1"


def test_reviewed_scans_are_labels_for_the_next_training(results, tmp_path):
    page = jobs.report(results, out=tmp_path / "report").folder / "scans"
    rows = [
        f"{name},scan,,accept,,{fingerprint_in(page / f'{name}.html')}" for name in ("s0", "s1")
    ]
    rows.append(rows[0].replace("scan,,accept", "lesion,1,reject"))
    (tmp_path / "decisions.csv").write_text("\n".join([HEADER, *rows]))
    out = jobs.review(results, tmp_path / "decisions.csv", out=tmp_path / "out").folder
    labels = read_csv(out / "labels.csv")
    assert [list(row) for row in labels] == [["id", "split", "flair", "label", "review_status"]] * 2
    expected = load(results / "s0" / "lesions.nii.gz") > 1
    np.testing.assert_array_equal(load(out / labels[0]["label"]), expected)
    jobs.train(out / "labels.csv", out=tmp_path / "model", overrides=TINY, members=1, steps=2)
    assert "flair" in jobs.info(tmp_path / "model")["Channels"]
    with pytest.raises(InputError, match="Choose another --out"):
        jobs.uncertainty(results, out=out)


def test_an_edited_mask_replaces_the_scans_however_it_is_stored(made, tmp_path, caplog):
    edited = mask_of(LESIONS[1], (np.s_[1, 1, 1], 0))
    image = nib.Nifti1Image(np.uint8(edited) * 255, AFFINE).as_reoriented(ORIENTATIONS[29])
    nib.save(image, tmp_path / "edited.nii.gz")
    decisions = decide(made, "a,lesion,1,reject,", "a,mask,,replace,edited.nii.gz")
    out = jobs.review(made, decisions, out=tmp_path / "out").folder
    np.testing.assert_array_equal(load(out / "a" / "mask.nii.gz"), edited)
    assert "in place of its other decisions" in caplog.text
    other = jobs.uncertainty(made, out=tmp_path / "other", threshold=0.6).folder
    with pytest.raises(InputError, match="another prediction"):
        jobs.review(other, decide(made, "a,mask,,replace,edited.nii.gz"), out=tmp_path / "again")
    save(tmp_path / "edited.nii.gz", np.uint8(edited))
    kept = jobs.review(made, out / "applied_decisions.csv", out=tmp_path / "kept").folder
    np.testing.assert_array_equal(load(kept / "a" / "mask.nii.gz"), edited)
    with pytest.raises(InputError, match="Register or resample"):
        jobs.review(made, decisions, out=tmp_path / "again")


def test_each_class_keeps_its_label_value(tmp_path):
    members = smooth_classes(0, (16, 14, 12))
    for number, member in enumerate(members):
        save(tmp_path / f"member-{number}.nii", np.moveaxis(member, 0, -1))
    table = write_csv(tmp_path / "cases.csv", [{"id": "a", "members": "member-*.nii"}])
    made = jobs.uncertainty(table, out=tmp_path / "results", classes="2,4").folder
    lesion = next(row for row in read_csv(made / "lesions.csv") if row["class"] == "4")["lesion"]
    miss = next(row for row in read_csv(made / "candidates.csv") if row["class"] == "4")[
        "candidate"
    ]
    decisions = decide(made, f"a,lesion,{lesion},reject,", f"a,candidate,{miss},accept,")
    expected = load(made / "a" / "mask.nii.gz")
    expected[load(made / "a" / "lesions.nii.gz") == int(lesion)] = 0
    expected[load(made / "a" / "candidates.nii.gz") == int(miss)] = 4
    out = jobs.review(made, decisions, out=tmp_path / "out").folder
    np.testing.assert_array_equal(load(out / "a" / "mask.nii.gz"), expected)


def test_decisions_on_other_predictions_are_refused(made, tmp_path):
    decisions = decide(made, "a,lesion,2,reject,")
    other = jobs.uncertainty(made, out=tmp_path / "other", threshold=0.6).folder
    reviewed = jobs.review(made, decisions, out=tmp_path / "reviewed").folder
    for results in (other, reviewed):
        with pytest.raises(InputError, match="a: its decisions were made on another prediction"):
            jobs.review(results, decisions, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_spreadsheets_copy_and_several_files_give_the_same_review(made, tmp_path):
    lines = "a,lesion,2,reject,", "b,candidate,1,accept,"
    clean = decide(made, *lines)
    text = (
        clean.read_text()
        .replace("reject", "Reject ")
        .replace(HEADER, f"Review\n\n{HEADER.upper()}")
    )
    (tmp_path / "saved.csv").write_text(text.replace(",", ";") + "\na;lesion;3;;;\n", "utf-8-sig")
    parts = [decide(made, *lines[:1], name="1.csv"), decide(made, *lines, name="2.csv")]
    outs = [
        contents(jobs.review(made, given, out=tmp_path / name).folder)
        for name, given in (("x", clean), ("y", tmp_path / "saved.csv"), ("z", parts))
    ]
    assert outs[0] == outs[1] == outs[2]


def test_a_second_round_builds_on_the_first_unless_the_masks_were_made_anew(made, tmp_path):
    decisions = decide(made, "a,lesion,2,reject,", "a,scan,,accept,")
    first = jobs.review(made, decisions, out=tmp_path / "first").folder
    second = jobs.review(first, decide(first, "a,lesion,2,reject,"), out=tmp_path / "second").folder
    row = read_csv(second / "cases.csv")[0]
    assert (row["lesion_count"], row["lesions_rejected"], row["review_status"]) == (
        "1",
        "2",
        "done",
    )
    anew = jobs.uncertainty(first, out=tmp_path / "anew").folder
    third = jobs.review(anew, decide(anew, "b,scan,,accept,"), out=tmp_path / "third").folder
    assert [row["id"] for row in read_csv(third / "labels.csv")] == ["b"]


def test_an_id_that_a_spreadsheet_has_shortened_is_recognised(tmp_path):
    made = make_results(tmp_path, ids=("007", "070"))
    out = jobs.review(made, decide(made, "7,lesion,1,reject,", page="007"), out=tmp_path / "out")
    assert [row["lesion_count"] for row in read_csv(out.folder / "cases.csv")] == ["2", "3"]


def test_a_rerun_does_not_lose_an_earlier_review(made, tmp_path):
    out = jobs.review(made, decide(made, "a,lesion,2,reject,"), out=tmp_path / "out").folder
    later = decide(made, "b,lesion,3,reject,")
    for decisions in (later, decide(made, "a,lesion,1,accept,", name="same-scan.csv")):
        with pytest.raises(InputError, match="holds decisions on a"):
            jobs.review(made, decisions, out=out)
    both = jobs.review(made, [out / "applied_decisions.csv", later], out=tmp_path / "both").folder
    assert [row["lesion_count"] for row in read_csv(both / "cases.csv")] == ["2", "2"]
    with pytest.raises(InputError, match="Choose another --out"):
        jobs.review(made, later, out=made)


def test_one_faulty_decision_leaves_every_scan_of_an_earlier_review_as_it_was(made, tmp_path):
    out = jobs.review(made, decide(made, "a,lesion,2,reject,"), out=tmp_path / "out").folder
    before = contents(out)
    with pytest.raises(InputError, match="b: it has no lesion 4"):
        jobs.review(made, decide(made, "a,lesion,2,accept,", "b,lesion,4,reject,"), out=out)
    assert contents(out) == before


def test_a_lost_truth_costs_only_its_own_scan(made, tmp_path):
    decisions = decide(made, "a,lesion,2,reject,", "b,lesion,2,reject,")
    rows = read_csv(made / "cases.csv")
    write_csv(made / "cases.csv", [rows[0], rows[1] | {"label": "lost.nii"}])
    reviewed = jobs.review(made, decisions, out=tmp_path / "out")
    assert reviewed.done == ("a",)
    assert "lost.nii does not exist" in reviewed.failures["b"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "holds no decision"),
        (["c,lesion,1,reject,"], "no prediction for c"),
        (["a,lesion,4,reject,"], "it has no lesion 4"),
        (["a,candidate,0,accept,"], "it has no candidate 0"),
        (["a,lesion,one,reject,"], "line 2: the number is 'one'"),
        (["a,lesion,1,maybe,"], "Use accept or reject"),
        (["a,voxel,1,reject,"], "the kind is 'voxel'"),
        (["a,mask,,replace,"], "a path under 'mask'"),
        (["a,mask,,replace,lost.nii"], "lost.nii does not exist"),
        (["a,lesion,1,reject,", "a,lesion,1,accept,"], "line 3: .* already has another decision"),
    ],
)
def test_faulty_decisions_are_refused_and_nothing_is_written(made, tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        jobs.review(made, decide(made, *lines), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
