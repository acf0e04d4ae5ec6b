"""Runs a model over a case's scan, for `predict` and for held-out scans alike."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model
from mstk.config.run import Hardware, NetworkRun, Run
from mstk.errors import InputError
from mstk.images.limits import check_ensemble
from mstk.images.logits import MemberLogits
from mstk.jobs.compute import Compute
from mstk.jobs.results import CONVENTIONS
from mstk.runner import Resident
from mstk.transforms.prepare import PreparedScan, read_prepared

if TYPE_CHECKING:
    from mstk.networks.backend import Backend


def check_case(case: Case, model: Model, truth: TruthColumns | None = None) -> CaseImages:
    """Find out from the headers whether `model` can segment a case."""
    images = CaseImages.on_grid_of(case, model.channels[0])
    images.check([*model.input_columns(case.has("roi")), *(truth.of_case(case) if truth else ())])
    if images.grid.is_photograph != model.for_photographs:
        kinds = ("scans", "photographs")
        raise InputError(
            f"the model is for {kinds[model.for_photographs]}, and {images.reference} is none. "
            f"Use a model that was trained on {kinds[images.grid.is_photograph]}."
        )
    if (volumes := images.volume_counts(model.channels)) != model.channel_volumes:
        raise InputError(
            f"{images.reference} gives {sum(volumes)} channel(s), and the model takes "
            f"{sum(model.channel_volumes)}. Save it like the training scans."
        )
    images.grid.zooms_to(model.preprocessing.orientation, model.preprocessing.spacing_mm)
    check_ensemble(images.grid, model.passes, model.outputs)
    return images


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
