from dataclasses import astuple

import pytest
import torch
from safetensors.torch import load_file

from mstk import jobs
from mstk.config.loading import load_recipe
from mstk.errors import InputError, MstkError
from mstk.networks.backend import Backend
from mstk.training import budget, learner
from mstk.training.checkpoint import Checkpoint
from mstk.training.groups import member_groups
from mstk.training.member import Course
from mstk.training.timetable import Timetable
from tests.helpers import TINY, read_csv


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (None, (16000, 40, 400, 10, 100)),
        (16000, (16000, 40, 400, 10, 100)),
        (8000, (8000, 40, 400, 5, 50)),
        (200, (200, 20, 25, 2, 5)),
        (3, (3, 3, 1, 2, 5)),
    ],
)
def test_the_schedule_scales_to_the_steps(steps, expected):
    assert astuple(Timetable.of(load_recipe("cortical"), scans=10, steps=steps)) == expected


def test_warm_up_plateau_stopping_and_the_best_weights(cohort, tmp_path, monkeypatch):
    scores, scored = iter([0.1, 0.2, 0.6, 0.5, 0.5, 0.4, 0.3, 0.55, 0.9]), []
    monkeypatch.setattr(Course, "score", lambda _, w: scored.append(w) or (next(scores), 0))
    schedule = {"epochs": 20, "warmup_steps": 8, "plateau_epochs": 2, "stop_epochs": 5}
    jobs.train(cohort, out=tmp_path, overrides=TINY | {"schedule": schedule}, members=1)
    log = read_csv(tmp_path / "training_log.csv")
    assert [int(row["step"]) for row in log] == [4, 8, 12, 16, 20, 24, 28, 32]
    rates = [0.01, 0.02, 0.02, 0.02, 0.02, 0.01, 0.01, 0.005]
    assert [float(row["learning_rate"]) for row in log] == rates
    torch.testing.assert_close(
        load_file(tmp_path / "member-1.safetensors"), scored[2], atol=0, rtol=0
    )


def test_a_nan_loss_stops_training_and_keeps_the_last_checkpoint(cohort, tmp_path, monkeypatch):
    real, factors = learner.segmentation_loss, iter([1] * 9 + [float("nan")])
    monkeypatch.setattr(learner, "segmentation_loss", lambda *a: real(*a) * next(factors))
    with pytest.raises(MstkError, match=r"NaN or infinite at step 10.*checkpoint-1"):
        jobs.train(cohort, out=tmp_path, overrides=TINY, members=1, steps=40)
    checkpoint = Checkpoint.load(tmp_path / "checkpoint-1.safetensors")
    assert checkpoint.epochs[-1].step == 8
    assert all(tensor.isfinite().all() for tensor in checkpoint.weights.values())
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    ("threads", "members", "expected"),
    [
        (2, 5, [([1, 2, 3, 4], 2), ([5], 1)]),
        (16, 3, [([1, 2], 2), ([3], 1)]),
        (1, 2, [([1, 2], 1)]),
    ],
)
def test_groups_keep_all_cores_busy(threads, members, expected, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    groups = member_groups(load_recipe(overrides={"members": members}), Backend.choose("cpu"))
    assert [(list(group.members), group.lanes) for group in groups] == expected


def test_minutes_become_the_steps_that_fit(monkeypatch):
    monkeypatch.setattr(budget, "_time_trial", lambda *_: (0.1, 0.4))
    monkeypatch.setattr(budget.time, "monotonic", lambda: 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    recipe = load_recipe(overrides={"members": 2, "patches.per_scan": 32})
    course = Course(recipe, [None], [], 1, Backend.choose("cpu"))
    # An epoch of 4 steps takes both members 1.6 s, and 94% of 162 − 2 s holds 94 of them.
    assert budget.steps_until(162.1, course) == 94 * 4
    with pytest.raises(InputError, match="no time to train"):
        budget.steps_until(2.5, course)
