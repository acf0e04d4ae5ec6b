import pytest

from mstk.cases.region_names import read_region_names
from mstk.errors import InputError

NAMES = {1: "Frontal Pole", 2: "Insula, anterior"}
FSL = """<?xml version="1.0" encoding="ISO-8859-1"?>
<atlas version="1.0"><header><name>Cortex</name><type>{}</type></header><data>
<label index="{}" x="48" y="94" z="35">Frontal Pole</label>
<label index="{}" x="25" y="70" z="32">Insula, anterior </label></data></atlas>"""


def read(tmp_path, text, name="labels.csv", values=frozenset(NAMES)):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_region_names(tmp_path / name, values)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'index,name\n0,Background\n1,Frontal Pole\n2,"Insula, anterior"\n'),
        ("a.tsv", "index\tname\tcolor\n1\tFrontal Pole\t#ff0000\n2\tInsula, anterior\t#00ff00\n"),
        ("a.csv", "\ufeffMy atlas\n\nREGION;Label\nInsula, anterior;2,0\n\nFrontal Pole;1,0\n"),
        ("a.csv", "red;id;label\n2;1;Frontal Pole\n1;2;Insula, anterior\n"),
        ("a.XML", FSL.format("Probabilistic", 0, 1)),
        ("a.xml", FSL.format("Label", 1, 2)),
    ],
)
def test_each_form_gives_the_same_names(tmp_path, name, text):
    assert read(tmp_path, text, name) == NAMES


def test_a_column_for_each_side_names_both(tmp_path):
    text = "Other ID,Label Name,RH Label,LH Labels\n2,Cuneus,1,3\n3,Vermis,2,2\n"
    expected = {1: "Right Cuneus", 2: "Vermis", 3: "Left Cuneus"}
    assert read(tmp_path, text, values={1, 2, 3}) == expected


def test_a_few_unnamed_labels_are_reported(tmp_path, caplog):
    assert read(tmp_path, "id,name\n1,A\n2,B\n", values={1, 2, 9}) == {1: "A", 2: "B"}
    assert "no name for the labels 9" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "1,A\n2,B\n", "no 'name' column"),
        ("a.csv", "name\nA\nB\n", "needs a column of label values"),
        ("a.csv", "id,name\n7,A\n8,B\n", "does not name the atlas's labels 1, 2"),
        ("a.csv", "id,name\n1,A\n2,B\n2,C\n", "calls the label 2 both 'B' and 'C'"),
        ("a.csv", "old,new,name\n1,2,A\n2,1,B\n", "each of old, new could be"),
        ("a.xml", "<atlas><data>", "no FSL atlas description"),
    ],
)
def test_unclear_lists_are_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, name)
