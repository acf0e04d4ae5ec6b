"""Trains as `mstk train` does, and notes each process's first batch, weights and written files."""

import os
import sys
from pathlib import Path

import torch

from mstk import jobs
from mstk.training import checkpoint, learner, member
from tests.helpers import TINY

cases, out, notes, device = sys.argv[1:]
seen = {"checkpoints": 0}
step, run, save = learner.Learner.step, member.MemberTraining.run, checkpoint.Checkpoint.save


def noted_step(self, batch, number):
    seen.setdefault("batch", batch[0].cpu())
    return step(self, batch, number)


def noted_run(self):
    seen.update(both := run(self))
    return both


def noted_save(self, path):
    seen["checkpoints"] += 1
    save(self, path)


learner.Learner.step, member.MemberTraining.run = noted_step, noted_run
checkpoint.Checkpoint.save = noted_save
jobs.train(cases, out=out, overrides=TINY, members=1, steps=80, device=device)
torch.save(seen, Path(notes) / f"{os.environ['RANK']}.pt")
