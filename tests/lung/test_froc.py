import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError
from tests.chest import write_marks
from tests.helpers import read_csv


def score(folder, detections, nodules, scans="a\nb\n", excluded=()):
    (folder / "seriesuids.csv").write_text(scans)
    write_marks(folder / "annotations_excluded.csv", excluded)
    return jobs.lung_froc(
        write_marks(folder / "found.csv", detections, "probability"),
        annotations=write_marks(folder / "annotations.csv", nodules),
        out=folder / "out",
    )


def test_the_challenge_scripts_result_is_matched(data, tmp_path):
    check = data / "lung/luna16/froc_check"
    result = jobs.lung_froc(
        check / "synthetic_submission.csv",
        annotations=check.parent / "annotations.csv",
        out=tmp_path,
    )
    counts = result.counts.model_dump(exclude={"format_version", "mstk_version"})
    assert list(counts.values()) == [100, 134, 1775, 122, 1433, 12, 179, 41]
    expected = [0.2836, 0.3582, 0.4328, 0.5672, 0.6642, 0.8134, 0.8881]
    assert [s.mean for s in result.sensitivities.values()] == pytest.approx(expected, abs=1e-4)
    assert result.score.ci_low < result.score.mean == pytest.approx(0.5725, abs=1e-4)
    ours, theirs = (
        {tuple(round(float(cell), 6) for cell in list(row.values())[:2]) for row in read_csv(path)}
        for path in (tmp_path / "froc_curve.csv", check / "expected_froc_curve.csv")
    )
    assert theirs <= ours


def test_hits_repeats_edges_and_excluded_findings_by_hand(tmp_path):
    detections = [
        *[("a", (1, 0, 0), 0.4), ("a", (0, 1, 0), 0.9)],  # one nodule, twice
        ("a", (50, 0, 3), 0.8),  # on the edge, which is outside
        ("a", (104, 0, 0), 0.99),  # within the 10 mm of an excluded finding
        *[("a", (200, 0, 0), 0.3), ("a", (300, 0, 0), 0.3)],  # a tie of a true and a false one
        ("other", (0, 0, 0), 1),
    ]
    nodules = [("a", (x, 0, 0), 6) for x in (0, 50, 200)] + [("b", (0, 0, 0), 6)]
    result = score(tmp_path, detections, nodules, "a\nb\nc\n", [("a", (100, 0, 0), -1)])
    counts = result.counts
    assert (counts.true_positives, counts.false_positives, counts.false_negatives) == (2, 2, 2)
    assert (counts.on_excluded, counts.repeated_hits) == (1, 1)
    assert [s.mean for s in result.sensitivities.values()] == [0.25, 0.25, 0.375, *[0.5] * 4]


def test_only_a_hundred_detections_count(tmp_path):
    false = [("a", (10 + n, 0, 0), p) for n, p in enumerate(np.linspace(0.5, 1, 100))]
    counts = score(tmp_path, [*false, ("a", (0, 0, 0), 0.1)], [("a", (0, 0, 0), 6)]).counts
    assert (counts.detections, counts.true_positives) == (100, 0)


def test_a_title_in_the_list_is_no_scan(tmp_path):
    listed = "My scans\nSeriesInstanceUID;site\ns1;north\n\ns2;south\n"
    assert score(tmp_path, [], [("s1", (0, 0, 0), 6)], listed).counts.scans == 2


def test_no_detections_score_nothing(tmp_path):
    assert score(tmp_path, [], [("a", (0, 0, 0), 6)]).score.mean == 0


@pytest.mark.parametrize(
    ("detections", "scans", "message"),
    [([("a", (0, "", 0), 1)], "a", "line 2"), ([], "x", "no nodule in any scan")],
)
def test_faulty_tables_are_named(tmp_path, detections, scans, message):
    with pytest.raises(InputError, match=message):
        score(tmp_path, detections, [("a", (0, 0, 0), 6)], scans)
