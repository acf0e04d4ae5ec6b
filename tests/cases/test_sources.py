"""Lists of scans, and folders of photographs."""

import numpy as np
import pytest

from mstk.cases.sources import read_cases
from mstk.cases.splits import own_splits
from mstk.cases.table import Case, CaseTable
from mstk.config.loading import load_recipe
from mstk.errors import InputError
from tests.planar import make_isic, save_picture

LINES = "input a.nii gm a_gm.nii wm a_wm.nii\ninput b.nii wm b_wm.nii gm b_gm.nii\n"


def listed(folder, training, validation=None):
    (folder / "training_data.txt").write_bytes(training.encode())
    if validation is not None:
        (folder / "validation_data.txt").write_text(validation)
    return read_cases(folder / "training_data.txt")


def cells(table):
    return [dict(case.cells) for case in table.cases]


def touch(folder, *names):
    for name in names:
        save_picture(folder / name, np.zeros((2, 2), np.uint8))
    return folder


def test_a_training_list_brings_the_validation_list(tmp_path):
    table = listed(tmp_path, LINES, 'input "x/c 1.v2.nii.gz" gm g.nii wm w.nii')
    assert table.class_columns == ("label_gm", "label_wm")
    assert [(case.id, case.split) for case in table.cases] == [
        ("a", "train"), ("b", "train"), ("c 1.v2", "val"),
    ]  # fmt: skip
    assert table.cases[1].path("label_gm").name == "b_gm.nii"
    assert len(read_cases(tmp_path / "validation_data.txt").cases) == 1


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINES.replace("\n", "  \r\n\r\n"),
        LINES.replace(" ", "\t"),
        "My training scans\n# input old.nii\n" + LINES.replace("input b", "INPUT b"),
    ],
)
def test_a_list_as_people_type_it(text, tmp_path):
    assert cells(listed(tmp_path, text)) == cells(listed(tmp_path, LINES))


def test_paths_start_at_the_working_directory_or_else_beside_the_list(tmp_path, monkeypatch):
    (tmp_path / "lists").mkdir()
    monkeypatch.chdir(tmp_path)
    assert listed(tmp_path / "lists", LINES).cases[1].path("input") == tmp_path / "lists/b.nii"
    (tmp_path / "a.nii").touch()
    assert listed(tmp_path / "lists", LINES).cases[1].path("input").resolve() == tmp_path / "b.nii"


def test_scans_of_one_name_are_told_apart_by_their_folders(tmp_path):
    table = listed(tmp_path, "input d/1/t2.nii gm 1.nii\ninput d/2/t2.nii gm 2.nii")
    assert [case.id for case in table.cases] == ["1_t2", "2_t2"]


def test_a_training_scan_is_not_validated_on_as_held_out(tmp_path, caplog):
    assert [case.split for case in listed(tmp_path, LINES, LINES).cases] == ["train", "train"]
    assert "validation_data.txt, line 2 is left out" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("input c.nii gm c_gm.nii", "line 4: there is no mask for wm"),
        ("gm c_gm.nii wm c_wm.nii", "line 4: no scan is named"),
        ("input c.nii gm c_gm.nii wm", "line 4: names and paths do not pair up"),
        ("input my c.nii gm my g.nii wm w.nii", "line 4: names and paths do not pair up"),
        ("input c.nii gm g.nii GM w.nii", "line 4: 'gm' is given twice"),
        ("input a.nii gm g.nii wm w.nii", "line 4: .*line 1 has other masks"),
    ],
)
def test_a_faulty_line_is_named(line, message, tmp_path):
    with pytest.raises(InputError, match=f"training_data.txt, {message}"):
        listed(tmp_path, f"{LINES}\n{line}\n")


def test_a_table_saved_as_text_is_no_list(tmp_path):
    (tmp_path / "cases.txt").write_text("ID\tinput\n1\ta.nii\n")
    assert cells(read_cases(tmp_path / "cases.txt")) == [{"id": "1", "input": "a.nii"}]


@pytest.mark.parametrize("start", ["", "ISIC2018_Task1-2_Training_Input"])
def test_the_isic_2018_folders(start, tmp_path):
    table = read_cases(make_isic(tmp_path, 3) / start)
    assert not table.has_splits
    assert [case.id for case in table.cases] == ["ISIC_0000000", "ISIC_0000001", "ISIC_0000002"]
    assert table.cases[1].path("label").resolve() == (
        tmp_path / "ISIC2018_Task1_Training_GroundTruth/ISIC_0000001_segmentation.png"
    )


@pytest.mark.parametrize(
    ("photograph", "mask"),
    [
        ("ISIC-2017_{}_Data/I_1.jpg", "ISIC-2017_{}_Part1_GroundTruth/I_1_Segmentation.png"),
        ("{}/images/I_1.JPEG", "{}/masks/i_1.png"),
        ("segmentation/images/{}/I_1.png", "segmentation/labels/{}/I_1.png"),
        ("images/{}_data/I_1.png", "masks/{}_data/I_1.png"),
        ("{}/I_1.jpg", "{}/I_1_mask.png"),
    ],
)
def test_folders_name_the_splits_and_masks_pair_by_name(photograph, mask, tmp_path):
    splits = {"test": "Test", "train": "Training", "val": "validation"}
    for word in splits.values():
        touch(tmp_path, photograph.format(word), mask.format(word))
    touch(
        tmp_path, "I_1_superpixels.png", "I_1_attribute_streaks.png", ".hidden/x.jpg", "out/a.png"
    )
    (tmp_path / "out/run.json").write_text('{"mstk_version": "0"}')
    assert sorted(cells(read_cases(tmp_path)), key=str) == [
        {"id": f"{k}-I_1", "split": k, "image": photograph.format(v), "label": mask.format(v)}
        for k, v in splits.items()
    ]


@pytest.mark.parametrize(
    ("folder", "split"),
    [("eval", "test"), ("dev", "val"), ("train/eval", "test"), ("ISIC_Test_Input", "test")],
)
def test_photographs_know_the_same_split_names_as_scans(folder, split, tmp_path):
    touch(tmp_path, "train/a.jpg", f"{folder}/b.jpg")
    assert {case.id: case.split for case in read_cases(tmp_path).cases} == {
        "a": "train",
        "b": split,
    }


def test_masks_beside_keep_their_splits_and_a_corrected_one_wins(tmp_path):
    touch(tmp_path, "images/train/a.jpg", "images/val/a.jpg", "images/val/a_mask.png")
    touch(tmp_path, "masks/train/a.png", "masks/val/a.png", "other_masks/train/a.png")
    labels = [case.cells["label"] for case in read_cases(tmp_path / "images").cases]
    assert labels == ["../masks/train/a.png", "val/a_mask.png"]


def test_orphans_and_twins_are_named(tmp_path, caplog):
    table = read_cases(
        touch(tmp_path, "a.jpg", "b.jpg", "b_segmentation.png", "c_segmentation.png")
    )
    assert [case.has("label") for case in table.cases] == [False, True]
    assert "c_segmentation.png" in caplog.text
    with pytest.raises(InputError, match=r"a\.jpg and .*a\.png have the same name"):
        read_cases(touch(tmp_path, "x2/a.png"))


def test_a_folder_of_scans_with_a_screenshot_is_no_set_of_photographs(tmp_path):
    (touch(tmp_path, "qc.png") / "t1.nii.gz").touch()
    assert [case.cells for case in read_cases(tmp_path).cases] == [{"id": "t1", "t1": "t1.nii.gz"}]


@pytest.mark.parametrize(("count", "sizes"), [(2594, [2075, 259, 260]), (10, [8, 1, 1])])
def test_own_splits_round_down_and_do_not_depend_on_the_order(count, sizes, tmp_path):
    cases = tuple(Case({"id": str(n), "label": "m.png"}, tmp_path) for n in range(count))
    splits = []
    for ordered in (cases, cases[::-1]):
        table = CaseTable(tmp_path, {"id": "id", "label": "label"}, ordered)
        made = own_splits(table, load_recipe("skin").validation)
        splits.append({case.id: case.split for case in made.cases})
    assert splits[0] == splits[1]
    assert [list(splits[0].values()).count(name) for name in ("train", "val", "test")] == sizes
    assert own_splits(made, load_recipe("skin").validation) is None
