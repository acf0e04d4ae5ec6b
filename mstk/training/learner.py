"""A network with its optimiser: one step of learning, and the state that a checkpoint keeps."""

from collections import defaultdict

import numpy as np
import torch

from mstk.config.recipe import Recipe
from mstk.networks.backend import Backend
from mstk.networks.dropout import dropout_seed
from mstk.networks.trainable import tune_for_training
from mstk.networks.unet import Weights, new_unet, run_on_volumes
from mstk.training.batches import Batch
from mstk.training.loss import segmentation_loss


class Learner:
    """One member of an ensemble, counted from 1. Its `seed` decides all that is random in it."""

    def __init__(
        self, recipe: Recipe, channels: int, outputs: int, member: int, backend: Backend
    ) -> None:
        self.seed = int(np.random.SeedSequence([recipe.seed, member]).generate_state(1)[0])
        self._backend, self._dims = backend, recipe.network.spatial_dims
        self._loss = recipe.loss
        adam = recipe.optimiser
        network = new_unet(
            recipe.network, channels, outputs, seed=self.seed, output_bias=adam.output_bias
        )
        self._network = tune_for_training(network, backend)
        self._parameters = [p for p in self._network.parameters() if p.requires_grad]
        self.optimiser = torch.optim.Adam(
            self._parameters, adam.learning_rate, weight_decay=adam.weight_decay, fused=True
        )

    @property
    def learning_rate(self) -> float:
        return self.optimiser.param_groups[0]["lr"]

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = rate

    def step(self, batch: Batch, number: int) -> float:
        """Learn from a batch in step `number`, and return its loss."""
        images, numbers = batch
        device, dtype = self._backend.device, self._backend.dtype
        self.optimiser.zero_grad()
        with (
            dropout_seed(self.seed, number),
            torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16),
        ):
            logits = run_on_volumes(self._network, self._backend.place(images), self._dims)
        loss = segmentation_loss(logits, numbers.to(device), self._loss)
        loss.backward()
        self.optimiser.step()
        return loss.item()

    def weights(self) -> Weights:
        """A copy of the network's state dict, on the CPU."""
        return {
            key: value.to("cpu", copy=True) for key, value in self._network.state_dict().items()
        }

    def moments(self) -> Weights:
        """Adam's state, as a flat dict."""
        state = self.optimiser.state_dict()["state"]
        return {f"{i}.{name}": value for i in state for name, value in state[i].items()}

    def restore(self, weights: Weights, moments: Weights) -> None:
        """Take up what `weights` and `moments` returned."""
        self._network.load_state_dict(weights)
        state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in moments.items():
            index, name = key.split(".")
            # Fused Adam walks through raw memory, so a moment must be laid out like its parameter.
            state[int(index)][name] = self._backend.lay_out(value.clone())
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})
