"""A network with its optimiser: one step of learning, and the state that a checkpoint keeps."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mstk.config.recipe import Recipe
from mstk.errors import MstkError
from mstk.networks.backend import Backend
from mstk.networks.dropout import dropout_seed
from mstk.networks.trainable import tune_for_training
from mstk.networks.unet import Architecture, Weights, hidden_convolutions, new_unet, run_on_volumes
from mstk.training.batches import Batch
from mstk.training.loss import segmentation_loss
from mstk.training.muon import Muon
from mstk.training.outcome import Outcome
from mstk.training.team import ALONE, Team
from mstk.transfers import upload

logger = logging.getLogger(__name__)

_MUON = "muon"


class Learner:
    """One member of an ensemble, counted from 1. Its `seed` decides all that is random in it.

    It begins untrained, with the `signs` of `new_unet`, or else from the weights `start`. The
    processes of a `team` average their gradients, so their weights stay equal.
    """

    def __init__(
        self,
        recipe: Recipe,
        architecture: Architecture,
        member: int,
        backend: Backend,
        *,
        signs: Sequence[float] = (),
        start: Weights | None = None,
        team: Team = ALONE,
    ) -> None:
        self._team, self._parts = team, 1
        self.seed = int(np.random.SeedSequence([recipe.seed, member]).generate_state(1)[0])
        backend = training_backend(recipe, backend)
        self._backend, self._dims = backend, recipe.network.spatial_dims
        self._loss, settings = recipe.loss, recipe.optimiser
        network = new_unet(
            architecture, seed=self.seed, output_bias=settings.output_bias, signs=signs
        )
        if start:
            network.load_state_dict(start)
        self.full_rate = settings.learning_rate * (settings.fine_tuning_factor if start else 1)
        self._kernel_factor = (settings.kernel_rate or 0) / settings.learning_rate
        hidden = hidden_convolutions(network) if settings.kernel_rate else []
        if backend.dtype == torch.float64:
            network.double()
        self._network = tune_for_training(network, backend)
        kernels = [layer.weight for layer in hidden]
        self._muon, taken = Muon(kernels, settings.kernel_decay, backend.dtype), set(kernels)
        others = [p for p in self._network.parameters() if p.requires_grad and p not in taken]
        rates: Any = {"lr": self.full_rate, "weight_decay": settings.weight_decay}
        self.optimiser = (
            torch.optim.SGD(others, momentum=settings.momentum, **rates)
            if settings.name == "sgd"
            else torch.optim.Adam(others, fused=True, **rates)
        )

    @property
    def learning_rate(self) -> float:
        return self.optimiser.param_groups[0]["lr"]

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = rate

    def step(self, batch: Batch, number: int) -> Outcome:
        """Learn from a batch in step `number`. One that the GPU cannot hold is taken in parts."""
        images, numbers = batch[0], upload(batch[1], self._backend.device)
        while True:
            try:
                loss, logits = self._find_gradients(images, numbers, number)
                break
            except torch.OutOfMemoryError:
                self._use_smaller_parts(len(images))
        gradients = [p.grad for p in self._network.parameters() if p.grad is not None]
        self._team.average([loss, *gradients])
        self.optimiser.step()
        self._muon.step(self.learning_rate * self._kernel_factor)
        return Outcome(loss.item(), images, logits, numbers)

    def share_statistics(self) -> None:
        """Average what batch norm has gathered in each process of the team."""
        self._team.average([each for each in self._network.buffers() if each.is_floating_point()])

    def _find_gradients(
        self, images: torch.Tensor, numbers: torch.Tensor, step: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        device, dtype, losses, outputs = self._backend.device, self._backend.dtype, [], []
        self._network.zero_grad()
        with dropout_seed(self.seed, step, self._team.rank):
            for some, true in zip(
                images.chunk(self._parts), numbers.chunk(self._parts), strict=True
            ):
                with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                    logits = run_on_volumes(self._network, self._backend.place(some), self._dims)
                loss = segmentation_loss(logits, true, self._loss) * (len(some) / len(images))
                loss.backward()
                losses.append(loss.detach())
                outputs.append(logits.detach())
        return torch.stack(losses).sum(), torch.cat(outputs) if len(outputs) > 1 else outputs[0]

    def _use_smaller_parts(self, batch_size: int) -> None:
        if self._parts >= batch_size:
            raise MstkError(
                "The GPU has no room for even one patch. Free it of other programs, use fewer "
                "--workers, or train into a new folder with a smaller patches.size."
            ) from None
        self._parts = min(2 * self._parts, batch_size)
        logger.warning(
            "The GPU ran out of memory, so each batch is now taken in parts of %d patch(es).",
            math.ceil(batch_size / self._parts),
        )

    def weights(self) -> Weights:
        """A copy of the network's state dict, on the CPU."""
        state = self._network.state_dict()
        return {key: value.to("cpu", copy=True) for key, value in state.items()}

    def moments(self) -> Weights:
        """The optimisers' state, as a flat dict."""
        state = self.optimiser.state_dict()["state"]
        adam = {f"{i}.{name}": value for i in state for name, value in state[i].items()}
        return adam | {f"{i}.{_MUON}": value for i, value in enumerate(self._muon.momenta)}

    def restore(self, weights: Weights, moments: Weights) -> None:
        """Take up what `weights` and `moments` returned."""
        self._network.load_state_dict(weights)
        state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in moments.items():
            index, name = key.split(".")
            if name == _MUON:
                self._muon.momenta[int(index)].copy_(value)
                continue
            # Fused Adam walks through raw memory, so a moment must be laid out like its parameter.
            state[int(index)][name] = self._backend.lay_out(value.clone())
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})


def training_backend(recipe: Recipe, backend: Backend) -> Backend:
    """`backend` with the number type that the recipe asks for, or else with one that is safe.

    On the CPU, bfloat16 kernels get garbage gradients from inputs whose first side is 2.
    """
    if (asked := recipe.optimiser.number_type) != "auto":
        return replace(backend, dtype=getattr(torch, asked))
    deepest_side = recipe.patch_shape[0] // recipe.network.size_multiples[0]
    is_safe = backend.device.type != "cpu" or deepest_side >= 4
    return backend if is_safe else replace(backend, dtype=torch.float32)
