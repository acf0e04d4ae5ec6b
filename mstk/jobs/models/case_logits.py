"""Runs a model over a case's scan, for `predict` and for held-out scans alike."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mstk.cases.images import CaseImages
from mstk.config.model import Model
from mstk.config.run import Hardware, NetworkRun, Run
from mstk.errors import InputError
from mstk.images.logits import MemberLogits
from mstk.jobs.models.compute import Compute
from mstk.jobs.results.folder import CONVENTIONS
from mstk.preparation.prepare import PreparedScan
from mstk.preparation.reading import read_prepared
from mstk.runner import Resident

if TYPE_CHECKING:
    from mstk.networks.backend import Backend


RunModel = Callable[[CaseImages], tuple[PreparedScan, MemberLogits]]


@contextmanager
def open_model(model: Model, folder: Path, compute: Compute) -> Iterator[RunModel]:
    """Yield a function of a case that any thread or worker may call. Each process loads once.

    Its logits are divided by the model's temperature.
    """
    with closing(Resident(partial(_loaded, model, folder, compute.backend))) as loaded:
        compute.runner.ask(lambda: bool(loaded.get()))  # Damaged weights are no case's fault.
        yield lambda images: loaded.get()(images)


@contextmanager
def _loaded(model: Model, folder: Path, backend: Callable[[], "Backend"]) -> Iterator[RunModel]:
    from mstk.inference.predictor import open_predictor
    from mstk.networks.weights import load_members

    def run(images: CaseImages) -> tuple[PreparedScan, MemberLogits]:
        scan = read_prepared(images, model)
        logits = run_networks(scan)
        if not np.isfinite([logits.min(), logits.max()]).all():
            raise InputError(f"the networks of {folder} gave NaN. Check the model's weights.")
        if model.tuning:
            logits /= model.tuning.temperature
        return scan, MemberLogits(images.grid, scan.support, logits)

    with open_predictor(model, load_members(model, folder), backend()) as run_networks:
        yield run


def run_of(model: Model, fingerprint: str, hardware: Hardware) -> Run:
    """The description of a model's results."""
    networks = NetworkRun(
        model_fingerprint=fingerprint,
        channels=model.channels,
        inference=model.inference,
        device=hardware.device,
        precision=hardware.precision,
    )
    return Run(
        kind="results",
        mask=model.mask,
        member_thresholds=model.tuning.member_thresholds if model.tuning else None,
        p_false=model.tuning.p_false if model.tuning else None,
        classes=model.classes,
        detections=model.preprocessing.lungs,
        networks=networks,
        conventions=CONVENTIONS,
    )
