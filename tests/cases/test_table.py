import numpy as np
import pytest

from mstk.cases.channels import find_channels
from mstk.cases.folders import folder_names
from mstk.cases.table import CaseTable
from mstk.errors import InputError
from tests.helpers import blob_scan, read_csv, save

CLEAN = "id,split,flair\n007,train,a/x.nii.gz\n010,val,b/x.nii.gz\n"


def table_of(folder, text):
    (folder / "cases.csv").write_bytes(text.encode())
    return CaseTable.read(folder)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("id,split,flair", "ID,Split,FLAIR").replace("train", "Train"),
        CLEAN.replace("val", "validation"),
        "Our study, 2nd export,\n\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
        '"id","split","flair"\n"007","train","a/x.nii.gz"\n"010","val","b/x.nii.gz"',
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    table = table_of(tmp_path, text)
    assert list(table.headings.values()) == ["id", "split", "flair"]
    assert [(case.id, case.split, case.path("flair")) for case in table.cases] == [
        ("007", "train", tmp_path / "a" / "x.nii.gz"),
        ("010", "val", tmp_path / "b" / "x.nii.gz"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,flair\na,x.nii", "no 'id' column"),
        ("", "no 'id' column"),
        ("id,flair\n", "no cases"),
        ("id,flair\na,x.nii\na,y.nii", "line 3: the id 'a' is used twice"),
        ("id,flair\n,x.nii", "line 2: the id is empty"),
        ("id,flair,FLAIR\na,x.nii,y.nii", "two columns named 'flair'"),
        ("id,age,flair\na,41,5,x.nii", "line 2: 'x.nii' stands under no column name"),
        ('id,note\na,"5 inch\nb,fine\n', "Check its quotes"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, text)


def test_a_new_table_carries_columns_rebases_paths_and_holds_no_formula(tmp_path):
    (tmp_path / "notes.txt").touch()
    text = "id,flair,EDSS,notes,remark\n=1+1,a/x.nii.gz,-3.5,notes.txt,@home\n'=2,/abs.nii,2,,a/b\n"
    table = table_of(tmp_path, text)
    table.write(tmp_path / "out", ["psu"], [{"psu": 0.25}, {"psu": float("nan")}])
    assert [list(row.values()) for row in read_csv(tmp_path / "out" / "cases.csv")] == [
        ["'=1+1", "../a/x.nii.gz", "-3.5", "../notes.txt", "'@home", "0.25"],
        ["'=2", "/abs.nii", "2", "", "a/b", ""],
    ]
    again = CaseTable.read(tmp_path / "out")
    assert [case.id for case in again.cases] == ["=1+1", "=2"]
    assert "EDSS" in again.headings.values()


def test_folder_names_are_distinct_single_components():
    plain = ["sub-07", "1.3.6.1", "a_b"]
    odd = ["..", ".", "../x", "a/b", "a%2Fb", "a\\b", "<script>", "cases.csv", "A", "a", "é" * 300]
    names = folder_names(plain + odd)
    assert [names[text] for text in plain] == plain
    assert len({name.lower() for name in names.values()}) == len(names)
    for name in names.values():
        assert len(name) < 200
        assert not set(name) & set("/\\<>")
        assert name.strip(".") == name != "cases.csv"


def test_columns_that_look_like_masks_are_no_channels(tmp_path):
    scan, label = blob_scan(0)
    save(tmp_path / "scan.nii.gz", scan)
    save(tmp_path / "second.nii.gz", label * np.uint8(255))
    header = "id,flair,second_opinion,soft_seg,roi,t1\n"
    table = table_of(tmp_path, header + "a,scan.nii.gz,second.nii.gz" + ",scan.nii.gz" * 3)
    assert find_channels(table) == ("flair", "t1")


def test_row_numbers_are_dropped_and_a_patient_column_is_the_subject(tmp_path):
    (tmp_path / "cases.csv").write_text(",id,Patient ID\n0,a,p1\n1,b,p1\n2,c,\n")
    assert [case.subject for case in CaseTable.read(tmp_path).cases] == ["p1", "p1", "c"]
