from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from mstk import jobs
from mstk.config.loading import load_recipe
from mstk.errors import InputError, MstkError
from mstk.networks.backend import Backend
from mstk.networks.unet import Architecture
from mstk.training import budget, learner
from mstk.training.checkpoint import Checkpoint
from mstk.training.groups import member_groups
from mstk.training.member import Course
from mstk.training.outcome import Tally
from mstk.training.timetable import Timetable
from mstk.training.validation import Scores
from tests.helpers import TINY, TINY_UNET, read_csv


def only(ndsc, loss=1.0):
    return Scores(ndsc, 0, Tally(loss, []))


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
    assert astuple(Timetable.of(load_recipe("cortical"), scans=10, steps=steps))[:5] == expected


def test_warm_up_plateau_stopping_and_the_best_weights(cohort, tmp_path, monkeypatch):
    scores, scored = iter([0.1, 0.2, 0.6, 0.5, 0.5, 0.4, 0.3, 0.55, 0.9]), []
    monkeypatch.setattr(Course, "score", lambda _, w: scored.append(w) or only(next(scores)))
    schedule = {"epochs": 20, "warmup_steps": 8, "plateau_epochs": 2, "stop_epochs": 5}
    jobs.train(cohort, out=tmp_path, overrides=TINY_UNET | {"schedule": schedule}, members=1)
    log = read_csv(tmp_path / "training_log.csv")
    assert [int(row["step"]) for row in log] == [4, 8, 12, 16, 20, 24, 28, 32]
    rates = [0.01, 0.02, 0.02, 0.02, 0.02, 0.01, 0.01, 0.005]
    assert [float(row["learning_rate"]) for row in log] == rates
    torch.testing.assert_close(
        load_file(tmp_path / "member-1.safetensors"), scored[2], atol=0, rtol=0
    )


def test_a_linear_decay_ignores_validation_and_keeps_the_last_weights(
    cohort, tmp_path, monkeypatch
):
    scores, scored = iter([0.9, 0.5, 0.4, 0.3, 0.2]), []
    monkeypatch.setattr(Course, "score", lambda _, w: scored.append(w) or only(next(scores)))
    schedule = {"epochs": 5, "warmup_steps": 8, "stop_epochs": 1}
    jobs.train(cohort, out=tmp_path, overrides=TINY | {"schedule": schedule}, members=1)
    rates = [float(row["learning_rate"]) for row in read_csv(tmp_path / "training_log.csv")]
    # The last 14 of 20 steps decay.
    assert rates == pytest.approx(
        [0.01 * share for share in (4 / 8, 13 / 14, 9 / 14, 5 / 14, 1 / 14)]
    )
    torch.testing.assert_close(
        load_file(tmp_path / "member-1.safetensors"), scored[-1], atol=0, rtol=0
    )


@pytest.mark.parametrize(
    ("decay", "shares"),
    [
        ("constant", [1, 1, 1, 1]),
        ("cosine", [1, 0.853553, 0.5, 0.146447]),
        ("poly", [1, 0.5625, 0.25, 0.0625]),
    ],
)
def test_the_rate_of_each_epoch_and_both_sets_of_weights(
    decay, shares, cohort, tmp_path, monkeypatch
):
    losses, scored = iter([0.5, 0.2, 0.4, 0.3]), []
    monkeypatch.setattr(Course, "score", lambda _, w: scored.append(w) or only(0.5, next(losses)))
    schedule = {"decay": decay, "epochs": 4, "warmup_steps": 0, "poly_power": 2}
    changes = {"schedule": schedule, "validation.best_by": "loss", "inference.weights": "best"}
    jobs.train(cohort, out=tmp_path, overrides=TINY | changes, members=1)
    rates = [float(row["learning_rate"]) for row in read_csv(tmp_path / "training_log.csv")]
    assert rates == pytest.approx([0.01 * share for share in shares], rel=1e-5)
    for folder, epoch in ((tmp_path, 1), (tmp_path / "final", 3)):
        stored = load_file(folder / "member-1.safetensors")
        torch.testing.assert_close(stored, scored[epoch], atol=0, rtol=0)


def test_sgd_moves_by_its_rate_and_momentum(monkeypatch):
    optimiser = {"name": "sgd", "momentum": 0.7, "learning_rate": 0.1, "kernel_rate": None}
    recipe = load_recipe(overrides=TINY_UNET | {"optimiser": optimiser})
    member = learner.Learner(
        recipe, Architecture(recipe.network, 1, 1), 1, Backend.choose("cpu", "float32")
    )
    # The mean logit has a gradient of 1 at the last bias.
    monkeypatch.setattr(learner, "segmentation_loss", lambda logits, *_: logits.mean())
    batch = torch.randn(2, 1, 16, 16, 16), torch.zeros(2, 1, 16, 16, 16, dtype=torch.uint8)
    start = member.weights()["model.2.conv.bias"].item()
    for number in (1, 2):
        member.step(batch, number)
    assert member.weights()["model.2.conv.bias"].item() == pytest.approx(start - 0.27, abs=1e-4)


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
    recipe = load_recipe(overrides={"members": 2, "patches": {"per_scan": 32, "batch_size": 8}})
    scan = SimpleNamespace(scan=SimpleNamespace(image=np.empty((1, 100, 100, 100))))
    course = Course(recipe, None, [None], [scan], "", Backend.choose("cpu"))

    def steps(deadline, planned=recipe, ensembles=1, held_out_scans=0):
        return budget.steps_until(
            deadline,
            course,
            lambda _: planned,
            ensembles=ensembles,
            held_out_voxels=held_out_scans * 10**6,
        )

    # An epoch of 4 steps takes both members 1.6 s, and 94% of 161.5 − 1.5 s holds 94 of them.
    assert steps(161.6) == 94 * 4
    assert steps(163.1, ensembles=2) == 47 * 4
    assert steps(161.6, held_out_scans=3) < steps(161.6, held_out_scans=1) < 94 * 4
    # With twice the batch, an epoch is 2 steps of twice the time.
    doubled = recipe.changed("", patches=recipe.patches.changed("", batch_size=16))
    assert steps(161.6, doubled) == 94 * 2
    with pytest.raises(InputError, match="no time to train"):
        steps(2)
