"""Folders of volumes, as data sets are published and as people keep them."""

import json

import numpy as np
import pytest

from mstk.cases.sources import find_cases, read_cases, read_for_model
from mstk.errors import InputError
from mstk.images.geometry import Grid
from mstk.images.signed import write_signed


def made(folder, names):
    for name in names.split():
        path = folder / (name if "." in name[-6:] else f"{name}.nii.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return folder


def rows(table):
    """Each case as its id, and its other cells without suffixes."""
    return {
        case.id: {k: v.removesuffix(".nii.gz") for k, v in case.cells.items() if k != "id" and v}
        for case in table.cases
    }


@pytest.mark.parametrize(
    ("scan", "mask", "name", "column"),
    [
        ("p{}/flair", "p{}/label", "p{}", "flair"),
        ("Case-{}/Case-{}_FLAIR", "Case-{}/Case-{}_lesion", "Case-{}", "flair"),
        ("BraTS_{}/BraTS_{}_t1ce", "BraTS_{}/BraTS_{}_seg", "BraTS_{}", "t1ce"),
        ("case_{}/imaging", "case_{}/segmentation", "case_{}", "imaging"),
        ("p{}/p{}", "p{}/p{}_mask", "p{}", "image"),
        ("p{}_T1w", "p{}_mask", "p{}", "t1"),
        ("p{}", "p{}_gt", "p{}", "image"),
        ("volume-{}", "segmentation-{}", "{}", "image"),
        ("images/case_{}", "labels/case_{}", "case_{}", "image"),
        ("images/p{}_flair", "Masks/P{}", "p{}", "flair"),
        ("flair/{}_FLAIR_isovox", "gt/{}_gt_isovox", "{}", "flair"),
        ("UNIT1/sub-{}_ses-01_UNIT1", "gt/sub-{}_ses-01_mask-cl", "sub-{}_ses-01", "unit1"),
        ("data/p{}_flair", "data/p{}_mask", "p{}", "flair"),
        ("p{}/raw/flair", "p{}/raw/mask", "p{}", "flair"),
        ("scan_a{}/flair", "scan_a{}/mask", "scan_a{}", "flair"),
        ("images/north/{}", "labels/north/{}", "north_{}", "image"),
        ("train_images/{}", "train_labels/{}", "{}", "image"),
        ("img/img00{}", "label/label00{}", "00{}", "image"),
        ("north/p{}/ct.mha", "north/p{}/mask.nrrd", "north_p{}", "ct"),
        (
            "sub-{}/ses-a/anat/sub-{}_ses-a_run-1_FLAIR",
            "derivatives/manual/sub-{}/ses-a/anat/sub-{}_ses-a_label-L_desc-x_mask",
            "sub-{}_ses-a",
            "flair",
        ),
    ],
)
def test_scans_and_masks_pair_by_identifier_and_not_by_order(tmp_path, scan, mask, name, column):
    def of(pattern, number):
        return pattern.replace("{}", number)

    names = [of(scan, n) for n in ("1", "10", "2")] + [of(mask, n) for n in ("10", "2", "7")]
    layout = find_cases(made(tmp_path, " ".join(names)))
    found = {k: (v[column], v.get("label")) for k, v in rows(layout.table).items()}
    expected = {of(name, n): (of(scan, n), of(mask, n)) for n in ("10", "2")}
    assert found == expected | {of(name, "1"): (of(scan, "1"), None)}
    assert [of(mask, "7") in orphan for orphan in layout.orphans] == [True]


def test_a_mask_tells_what_belongs_to_the_id(tmp_path):
    assert list(rows(read_cases(made(tmp_path, "p/p_frame01 p/p_frame01_gt")))) == ["p_frame01"]


def test_shifts(tmp_path):
    files = "{0}/flair/{1}_FLAIR_isovox {0}/t1/{1}_T1_isovox {0}/gt/{1}_gt_isovox "
    files += "{0}/fg_mask/{1}_isovox_fg_mask {0}/individual_annotators/{1}_gt_annotator1 "
    parts = [("msseg/train", 1), ("msseg/train", 2), ("msseg/eval_in", 1), ("best/dev_in", 1)]
    found = rows(read_cases(made(tmp_path, "".join(files.format(*part) for part in parts))))
    splits = {name: cells.pop("split") for name, cells in found.items()}
    assert splits == {
        "best_1": "val", "test-msseg_1": "test", "train-msseg_1": "train", "msseg_2": "train"
    }  # fmt: skip
    assert found["msseg_2"] == {
        "roi": "msseg/train/fg_mask/2_isovox_fg_mask",
        "flair": "msseg/train/flair/2_FLAIR_isovox",
        "label": "msseg/train/gt/2_gt_isovox",
        "t1": "msseg/train/t1/2_T1_isovox",
    }


def test_bids_sessions_participants_and_derivatives(tmp_path):
    for session in ("sub-a/ses-1/anat/sub-a_ses-1", "sub-a/ses-2/anat/sub-a_ses-2"):
        made(tmp_path, f"{session}_T1w {session}_T1w.json {session}_FLAIR")
        made(tmp_path, f"derivatives/x/{session}_dseg derivatives/x/{session}_desc-n4_T1w")
        made(tmp_path, f"derivatives/y/{session}_desc-brain_mask")
    made(tmp_path, "sub-a/ses-1/func/sub-a_ses-1_bold sub-a/ses-1/dwi/sub-a_ses-1_dwi")
    (tmp_path / "participants.tsv").write_text("participant_id\tage\tsex\nsub-a\t41\tn/a\n")
    found = rows(read_cases(tmp_path))
    assert list(found) == ["sub-a_ses-1", "sub-a_ses-2"]
    assert set(found["sub-a_ses-2"]) == {"subject", "t1", "flair", "label", "roi", "age"}
    assert (found["sub-a_ses-2"]["subject"], found["sub-a_ses-2"]["age"]) == ("sub-a", "41")
    made(tmp_path, "derivatives/z/sub-a/ses-1/anat/sub-a_ses-1_dseg")
    with pytest.raises(InputError, match=r"ses-1: its 'label' could be any of .*/x/.*, .*/z/"):
        read_cases(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        "p1/visit1_flair p1/visit2_flair",
        "p1/baseline/flair p1/2021-03-04/flair",
        "train/p1/20200101/flair test/p1/20210101/flair",
        "p1/m00/flair p1/m12/flair",
        "train/p1/flair test/p1/flair",
        "train/p1_ses-1_flair val/P1_ses-2_flair",
    ],
)
def test_visits_share_a_subject(tmp_path, names):
    assert [case.subject for case in read_cases(made(tmp_path, names)).cases] == ["p1", "p1"]


def test_a_brain_mask_is_no_truth_and_a_mask_no_scan_in_any_folder(tmp_path):
    layout = find_cases(made(tmp_path, "flair/p1 masks/p1_brainmask flair/p2_mask"))
    assert rows(layout.table) == {"p1": {"flair": "flair/p1", "roi": "masks/p1_brainmask"}}


def test_links_and_other_programs_records_hide_no_case(tmp_path):
    made(tmp_path, "train/p1/flair train/p1/run.json test/p2/flair")
    (tmp_path / "test/p3").symlink_to("../train/p1")
    (tmp_path / "test/loop").symlink_to("..")
    assert set(rows(read_cases(tmp_path))) == {"p1", "p2", "p3"}


def test_participants_give_splits_but_no_truth(tmp_path):
    listed = made(tmp_path, "sub-01/anat/sub-01_T1w") / "participants.tsv"
    listed.write_text("participant_id\tsplit\tlabel\n01\tTesting\tMS\n")
    cells = rows(read_cases(tmp_path))["sub-01"]
    assert (cells["split"], cells["participant_label"], "label" in cells) == ("test", "MS", False)
    listed.write_text(listed.read_text() + "sub-01\ttrain\tMS\n")
    with pytest.raises(InputError, match="line 3: this repeats"):
        read_cases(tmp_path)


def test_runs_are_cases_only_if_all_images_have_them(tmp_path):
    made(tmp_path, "sub-1/sub-1_run-1_T1w sub-1/sub-1_run-2_T1w")
    assert list(rows(read_cases(tmp_path))) == ["sub-1_run-1", "sub-1_run-2"]
    with pytest.raises(InputError, match=r"'t1' could be any of .*run-1.*run-2"):
        read_cases(made(tmp_path, "sub-1/sub-1_FLAIR"))


def test_nnunet_and_the_decathlon(tmp_path):
    names = "imagesTr/a_01_0000 imagesTr/a_01_0001 labelsTr/a_01 imagesTs/b_0000 imagesTs/b_0001"
    raw = made(tmp_path / "raw", names)
    (raw / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T2", "1": "ADC"}}))
    assert rows(read_cases(raw)) == {
        "a_01": {"split": "train", "label": "labelsTr/a_01"}
        | {"t2": "imagesTr/a_01_0000", "adc": "imagesTr/a_01_0001"},
        "b": {"split": "test", "t2": "imagesTs/b_0000", "adc": "imagesTs/b_0001"},
    }
    task = made(tmp_path / "task", "imagesTr/a_1 imagesTr/._a_1 labelsTr/a_1")
    for modality, column in (({"0": "CT"}, "ct"), ({"0": "T2", "1": "ADC"}, "input")):
        (task / "dataset.json").write_text(json.dumps({"modality": modality}))
        assert rows(read_cases(task))["a_1"][column] == "imagesTr/a_1"


def test_several_masks_need_a_choice_unless_no_truth_is_needed(tmp_path, caplog):
    made(tmp_path, "a/flair a/lesion a/mask b/flair b/lesion b/mask")
    with pytest.raises(InputError, match="could be any of lesion, mask"):
        read_cases(tmp_path)
    assert rows(find_cases(tmp_path, truth="Lesion").table)["a"]["label"] == "a/lesion"
    assert "label" not in read_for_model(tmp_path, ["flair"]).headings


def test_a_models_own_masks_are_no_truth(tmp_path):
    mask = np.ones((2, 2, 2), np.uint8)
    write_signed(tmp_path / "a_flair_1_seg.nii.gz", mask, Grid.centred(mask.shape, (1, 1, 1)))
    assert rows(read_cases(made(tmp_path, "a_flair"))) == {"a_flair": {"flair": "a_flair"}}


def test_a_model_of_one_channel_takes_loose_scans_but_no_other_contrast(tmp_path):
    loose = read_for_model(made(tmp_path / "a", "x_FLAIR y z_flair_reg w_t1"), ["flair"])
    found = {name: cells.get("flair") for name, cells in rows(loose).items()}
    assert found == {name: name for name in ("x_FLAIR", "y", "z_flair_reg")} | {"w_t1": None}
    both = read_for_model(made(tmp_path / "b", "x_flair x_t1"), ["flair"])
    assert rows(both) == {"x": {"flair": "x_flair", "t1": "x_t1"}}
    with pytest.raises(InputError, match="no column 'flair'"):
        read_for_model(made(tmp_path / "c", "x_t1"), ["flair"])


def test_the_real_folders(data):
    clinical = rows(read_cases(data / "ms_clinical"))
    assert set(clinical["case2"]) == {"flair", "label", "normalwmh", "ventricles"}
    cords = find_cases(data / "spinal_cord", truth="t2starw_gmseg_manual").table
    assert (len(cords.cases), len({case.subject for case in cords.cases})) == (7, 5)
    assert list(rows(read_cases(data / "ms_visits")))[:2] == [
        "patient01_visit1",
        "patient01_visit2",
    ]
    assert set(rows(read_cases(data / "ms"))["lj26"]) == {"flair", "t1", "label"}
