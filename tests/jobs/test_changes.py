import shutil

import numpy as np
import pytest
from scipy import ndimage

from mstk import jobs
from mstk.cases.table import CaseTable
from mstk.cases.visits import consecutive_visits
from mstk.errors import InputError
from tests.helpers import contents, load, read_csv, save, write_csv
from tests.motions import moved, read, rigid

SHAPE = (60, 30, 30)


def cubes(*listed):
    """Three members' probabilities, from each cube's first x, length along x, and probabilities."""
    members = np.zeros((*SHAPE, 3), np.float32)
    for first, length, probabilities in listed:
        members[first : first + length, 10:14, 10:14] = probabilities
    return members


def compare(folder, before, after, affines=(None, None), **options):
    rows = [
        {"id": name, "subject": "s", "visit": visit, "members": f"{name}.nii"}
        for name, visit in (("late", 10), ("early", 9))
    ]
    for name, members, affine in zip(("early", "late"), (before, after), affines, strict=True):
        save(folder / f"{name}.nii", members, affine)
    result = jobs.changes(write_csv(folder / "cases.csv", rows), out=folder / "out", **options)
    return read_csv(folder / "out" / "changes.csv"), result.summary[0]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([], [(5, 4, 0.9)], ("new", 0, 64, 1, "")),
        ([], [(5, 4, (0.9, 0.9, 0.1))], ("new", 0, 64, 2 / 3, "")),
        ([(5, 4, 0.49)], [(5, 4, 0.99)], ("new", 0, 64, 0, "")),
        ([(5, 4, (0.1, 0.3, 0.1))], [(5, 4, 0.9)], ("new", 0, 64, 2 / 3, "")),
        ([(5, 4, 0.9)], [(5, 4, 0.45)], ("resolved", 64, 0, 0, "")),
        ([(5, 4, 0.9)], [], ("resolved", 64, 0, 1, "")),
        ([(5, 8, 0.9)], [(5, 9, 0.9)], ("stable", 128, 144, 1, "")),
        ([(5, 8, 0.9)], [(5, 10, 0.9)], ("enlarged", 128, 160, 1, "")),
        ([(5, 8, 0.9)], [(5, 8, 0.9), (13, 4, (1, 1, 0))], ("enlarged", 128, 192, 2 / 3, "")),
        ([(5, 12, 0.4), (5, 8, 0.9)], [(5, 12, 0.9)], ("enlarged", 128, 192, 0, "")),
        ([(5, 8, 0.9)], [(5, 4, 0.9)], ("shrunk", 128, 64, 1, "")),
        ([(5, 6, 0.9), (13, 6, 0.9)], [(5, 14, 0.9)], ("stable", 192, 224, 1, "merged")),
        ([(5, 14, 0.9)], [(5, 6, 0.9), (13, 6, 0.9)], ("stable", 224, 192, 1, "split")),
        ([(5, 1, 0.9)], [(6, 1, 0.9)], ("stable", 16, 16, 1, "")),
    ],
)
def test_changes_worked_out_by_hand(tmp_path, before, after, expected):
    ((row,), _) = compare(tmp_path, cubes(*before), cubes(*after))
    numbers = [float(row[name]) for name in ("volume_before_mm3", "volume_after_mm3", "agreement")]
    assert (row["change"], *numbers, row["note"]) == pytest.approx(expected)
    assert row["confident"] == ("yes" if expected[3] == 1 else "no")


def test_the_summary_has_the_members_spread_and_the_rows_begin_with_doubts(tmp_path):
    after = cubes(
        (5, 4, 0.9),
        (15, 4, 0.9),
        (25, 4, (0.9, 0.9, 0)),
        (35, 4, (0, 0, 0.9)),
        (45, 4, (0, 0, 0.9)),
    )
    rows, summary = compare(tmp_path, cubes((5, 4, 0.9)), after)
    assert [(row["change"], row["confident"]) for row in rows] == [
        ("new", "no"),
        ("new", "yes"),
        ("stable", "yes"),
    ]
    assert (summary["new"], summary["new_confident"], summary["stable"]) == (2, 1, 1)
    assert summary["new_sd"] == pytest.approx(np.std([2, 2, 3]))
    assert summary["volume_change_ml"] == pytest.approx(0.128)
    assert summary["volume_change_sd_ml"] == pytest.approx(np.std([0.128, 0.128, 0.192]))


def test_a_lesion_that_the_other_scan_does_not_cover_is_not_new(tmp_path):
    (row,), summary = compare(tmp_path, cubes()[:30], cubes((45, 4, 0.9)))
    assert (row["change"], row["note"]) == ("", "outside the other scan")
    assert (summary["new"], summary["not_compared"], summary["volume_change_ml"]) == (0, 1, 0)


def test_a_lesion_that_one_scan_cuts_short_has_not_grown(tmp_path):
    (row,), summary = compare(tmp_path, cubes((20, 16, 0.9))[:30], cubes((20, 16, 0.9)))
    assert (row["change"], row["confident"]) == ("stable", "yes")
    assert (row["volume_after_mm3"], row["note"]) == ("256", "partly outside the other scan")
    assert summary["volume_change_ml"] == 0


def test_a_lesion_outside_the_other_visits_roi_is_not_new(tmp_path):
    rows = []
    for visit, (members, reach) in enumerate([(cubes(), 40), (cubes((45, 4, 0.9)), 60)]):
        roi = np.broadcast_to(np.arange(60)[:, None, None] < reach, SHAPE).astype(np.uint8)
        files = {
            k: save(tmp_path / f"{k}{visit}.nii", v)
            for k, v in (("members", members), ("roi", roi))
        }
        rows.append({"id": visit, "subject": "s", "visit": visit, **files})
    (summary,) = jobs.changes(write_csv(tmp_path / "cases.csv", rows), out=tmp_path / "out").summary
    assert (summary["new"], summary["not_compared"]) == (0, 1)


def test_a_small_lesion_within_one_thick_slice_is_found_again(tmp_path):
    thick, fine = np.zeros((20, 20, 5, 3), "f4"), np.zeros((20, 20, 25, 3), "f4")
    thick[8:11, 8:11, 2], fine[8:11, 8:11, 12] = 0.9, 0.9
    (row,), _ = compare(tmp_path, thick, fine, (np.diag([1, 1, 5, 1]), None))
    assert (row["lesions_before"], row["lesions_after"]) == ("1", "1")


@pytest.mark.parametrize(
    "visits",
    [
        ["2", "10", "11.5"],
        ["2023-12-31", "2024/1/2", "2024-11-01 00:00:00"],
        ["20230314", "2023-03-14 9:30", "2023-03-14T10:05"],
        ["2023-09", "2023-10"],
        ["Baseline", "M6", "m12"],
        ["visit 2", "Visit_10"],
        ["BL", "follow-up"],
    ],
)
def test_visits_are_ordered_by_time_and_not_as_text(tmp_path, visits):
    rows = [{"id": n, "Patient": "p", "Visit": v} for n, v in reversed(list(enumerate(visits)))]
    pairs = consecutive_visits(CaseTable.read(write_csv(tmp_path / "cases.csv", rows)))
    assert [(int(a.id), int(b.id)) for a, b in pairs] == [
        (n, n + 1) for n in range(len(visits) - 1)
    ]


@pytest.mark.parametrize(
    ("visits", "message"),
    [
        (["03/04/2020", "04/03/2020"], "not clear"),
        (["month 6", "year 1"], "not clear"),
        (["12.2023", "01.2024"], "not clear"),
        (["2023.9", "2023.10"], "not clear"),
        (["365", "1,095"], "not clear"),
        (["14032023", "02042024"], "not clear"),
        (["pre", "post"], "not clear"),
        (["1", "01"], "two scans of one visit"),
        (["1", ""], "has no 'visit'"),
    ],
)
def test_an_order_that_would_be_a_guess_is_refused(tmp_path, visits, message):
    rows = [{"id": n, "subject": "p", "visit": visit} for n, visit in enumerate(visits)]
    with pytest.raises(InputError, match=message):
        consecutive_visits(CaseTable.read(write_csv(tmp_path / "cases.csv", rows)))


def test_bids_sessions_serve_as_visits(tmp_path):
    rows = [{"id": f"sub-1_ses-{n}", "subject": "1"} for n in ("10", "02")]
    ((before, _),) = consecutive_visits(CaseTable.read(write_csv(tmp_path / "cases.csv", rows)))
    assert before.id == "sub-1_ses-02"


@pytest.fixture(scope="module")
def planted(data, tmp_path_factory):
    """A real mask; then a moved copy; then another motion, with changes at known voxels."""
    pytest.importorskip("SimpleITK")
    folder, source = tmp_path_factory.mktemp("planted"), data / "ms" / "lj07"
    (flair, affine), mask = read(source / "flair.nii.gz"), load(source / "label.nii.gz") > 0
    numbers, count = ndimage.label(mask, ndimage.generate_binary_structure(3, 2))
    sizes, later, where = np.bincount(numbers.ravel()), mask.copy(), {}
    grown = ndimage.label(ndimage.binary_dilation(mask, iterations=3))[0]
    owners = ndimage.maximum(grown, numbers, range(1, count + 1))
    apart = [
        n for n in range(1, count + 1) if np.sum(owners == owners[n - 1]) == 1 and sizes[n] > 20
    ]
    for number, change in zip(apart, ["resolved", "enlarged"] * 2, strict=False):
        lesion = numbers == number
        later = later & ~lesion if change == "resolved" else later | ndimage.binary_dilation(lesion)
        where[tuple(np.argwhere(lesion)[0])] = change
    free = np.argwhere(ndimage.binary_erosion((flair > 0) & (grown == 0), iterations=6))
    for side, corner in zip((2, 3, 5), free[:: len(free) // 3], strict=False):
        later[tuple(slice(at, at + side) for at in corner)] = True
        where[tuple(corner)] = "new"
    ends = [np.argwhere(numbers == number)[0] for number in apart[4:]]
    first, second = min(
        ((a, b) for n, a in enumerate(ends) for b in ends[:n]),
        key=lambda p: np.linalg.norm(p[0] - p[1]),
    )
    bridge = np.zeros_like(mask)
    bridge[tuple(np.linspace(first, second, 200).round().astype(int).T)] = True
    later |= ndimage.binary_dilation(bridge)
    where[tuple(first)] = "merged"

    rows, motions = [], [np.eye(4), rigid(1, 8, 6), rigid(2, 8, 6)]
    for visit, (motion, lesions) in enumerate(zip(motions, (mask, mask, later), strict=True)):
        soft = moved(np.float32(lesions), affine, motion)[0]
        save(folder / f"{visit}-flair.nii", *moved(flair, affine, motion))
        save(
            folder / f"{visit}-members.nii", np.stack([soft**0.9, soft, soft**1.1], axis=-1), affine
        )
        files = {name: f"{visit}-{name}.nii" for name in ("flair", "members")}
        rows.append({"id": f"<i>{visit}", "subject": "<b>", "visit": visit, **files})
    results = jobs.uncertainty(write_csv(folder / "cases.csv", rows), out=folder / "results").folder
    jobs.changes(results, out=folder / "changes")
    to_mm = {
        tuple((motions[2] @ affine @ [*voxel, 1])[:3]): change for voxel, change in where.items()
    }
    return folder, to_mm


def test_every_planted_change_is_found_and_no_other_is_confident(planted):
    folder, where = planted
    rows = [
        row for row in read_csv(folder / "changes" / "changes.csv") if row["visit_after"] == "2"
    ]
    rows = [
        row
        for row in rows
        if row["confident"] == "yes" and (row["change"] != "stable" or row["note"])
    ]
    places = np.array([[float(row[f"{axis}_mm"]) for axis in "xyz"] for row in rows])
    found = []
    for point, change in where.items():
        found.append(row := rows[np.linalg.norm(places - point, axis=1).argmin()])
        assert change in (row["change"], row["note"])
    assert len(where) == 8
    assert [row for row in rows if row not in found and row["change"] != "stable"] == []


def test_a_moved_copy_has_no_confident_change(planted):
    summary = read_csv(planted[0] / "changes" / "summary.csv")[0]
    assert [summary[f"{name}_confident"] for name in ("new", "enlarged", "shrunk", "resolved")] == [
        "0"
    ] * 4
    assert int(summary["stable"]) > 20
    assert float(summary["rotation_degrees"]) == pytest.approx(8, abs=0.1)


def test_the_report_finds_the_changes_and_shows_each_lesion_twice(planted):
    folder = planted[0]
    jobs.report(folder / "results", out=folder / "report")
    assert 'href="visits/%253Ci%253E2.html"' in (folder / "report" / "index.html").read_text()
    page = (folder / "report" / "visits" / "%3Ci%3E2.html").read_text()
    rows = [
        row for row in read_csv(folder / "changes" / "changes.csv") if row["visit_after"] == "2"
    ]
    assert page.count("<img src=") == len(rows)
    assert "<i>" not in page
    assert "&lt;b&gt;" in page

    shutil.copytree(folder / "changes", folder / "sorted")
    write_csv(folder / "sorted" / "changes.csv", read_csv(folder / "changes" / "changes.csv")[::-1])
    jobs.report(folder / "results", out=folder / "report", changes=folder / "sorted")
    assert (folder / "report" / "visits" / "%3Ci%3E2.html").read_text() == page


def test_a_rerun_changes_nothing(planted):
    before = contents(planted[0] / "changes")
    jobs.changes(planted[0] / "results", out=planted[0] / "changes")
    assert contents(planted[0] / "changes") == before


def test_two_people_under_one_subject_are_refused(data, tmp_path):
    pytest.importorskip("SimpleITK")
    rows = [
        {"id": name, "subject": "s", "visit": n}
        | {column: data / "ms" / name / f"{column}.nii.gz" for column in ("flair", "label")}
        for n, name in enumerate(("lj07", "lj26"))
    ]
    with pytest.raises(InputError, match="one person's brain"):
        jobs.changes(write_csv(tmp_path / "cases.csv", rows), out=tmp_path / "out")
