import pytest

from mstk.cases.splits import fold_splits, split_for_training
from mstk.cases.table import CaseTable
from mstk.config.loading import load_recipe
from mstk.errors import InputError


def split(tmp_path, rows):
    (tmp_path / "cases.csv").write_text("id,subject,split\n" + "\n".join(rows))
    found = split_for_training(CaseTable.read(tmp_path), load_recipe().validation)
    return [case.id for case in found.training], [case.id for case in found.validation]


def test_a_val_split_is_followed_and_the_test_split_left_out(tmp_path):
    assert split(tmp_path, ["a,,train", "b,,val", "c,,test"]) == (["a"], ["b"])


def test_whole_subjects_are_set_aside_whatever_the_row_order(tmp_path):
    rows = [f"{person}{visit},{person}," for person in "abcdefghij" for visit in (1, 2)]
    training, validation = split(tmp_path, rows)
    assert (len(training), len(validation)) == (16, 4)
    assert not {name[0] for name in training} & {name[0] for name in validation}
    assert split(tmp_path, rows[::-1]) == (training, validation)


def test_too_few_subjects_validate_on_the_training_scans_and_say_so(tmp_path, caplog):
    assert split(tmp_path, ["a,,train", "b,,train", "c,,test"]) == (["a", "b"], ["a", "b"])
    assert "Validation uses the training scans" in caplog.text


@pytest.mark.parametrize("spare", [True, False])
@pytest.mark.parametrize("count", [2, 3, 7])
def test_folds_hold_out_each_training_subject_once_and_whole(tmp_path, count, spare):
    rows = [f"{person}{visit},{person},train" for person in "abcdefg" for visit in (1, 2)]
    (tmp_path / "cases.csv").write_text("\n".join(["id,subject,split", *rows, "t,t,test"]))
    folds = fold_splits(CaseTable.read(tmp_path), load_recipe().validation, count, spare=spare)
    held_out = sorted(case.id for fold in folds for case in fold.held_out)
    assert held_out == [row[:2] for row in rows]
    assert {len(fold.held_out) // 2 for fold in folds} <= {7 // count, 7 // count + 1}
    for fold in folds:
        seen, unseen = ({case.subject for case in part} for part in (fold.cases, fold.held_out))
        assert seen == set("abcdefg") - unseen


@pytest.mark.parametrize("count", [-1, 0, 1, 3])
def test_folds_need_a_subject_each(tmp_path, count):
    (tmp_path / "cases.csv").write_text("id,subject\na,p\nb,p\nc,q")
    with pytest.raises(InputError, match=f"--folds is {count}, and .* has 2 training subject"):
        fold_splits(CaseTable.read(tmp_path), load_recipe().validation, count, spare=False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,p,train", "b,p,test"], "b: the subject 'p' is in 'test'"),
        (["a,,train", "b,,tset"], "b: its split .* is 'tset'"),
        (["a,,train", "b,,"], "b: its split .* is ''"),
        (["a,,test"], "no case in the split 'train'"),
    ],
)
def test_splits_that_could_leak_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        split(tmp_path, rows)
