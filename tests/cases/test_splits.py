import pytest

from mstk.cases.splits import split_for_training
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
