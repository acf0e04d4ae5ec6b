"""Writes an ensemble as ONNX, and holds the file to the network."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
import torch
from torch import nn
from torch.func import functional_call

from mstk.config.export import Export
from mstk.errors import MstkError
from mstk.export.network import EnsembleNetwork

TOLERANCE = 1e-4
_OPSET, _DOMAIN, _MEMBER = 18, "mstk", "Member"


def write_onnx(path: Path, network: EnsembleNetwork, export: Export) -> float:
    """Write the file, and return how far ONNX Runtime's probabilities lie from torch's.

    That is measured on an image of another size than the one that was traced.
    """
    model, traced = export.model, _image(export, batch=2, fewest=3)
    # Tracing a member takes seconds. So one is traced, and its graph stands in for all.
    first = network.members[0]
    member = _trace(_WithWeights(first), traced, ["logits"], *_weights(first).values())
    calls = EnsembleNetwork(model, [_Call(each, model.outputs) for each in network.members])
    whole = _trace(_WithProbability(calls), traced, ["probability", "logits"])
    whole.functions.append(_as_function(member))
    whole = onnx.inliner.inline_local_functions(whole)
    for part in (*whole.graph.node, *whole.graph.input, *whole.graph.output, whole.graph):
        del part.metadata_props[:]  # Stack traces name this machine's folders.
    whole.opset_import.remove(next(each for each in whole.opset_import if each.domain == _DOMAIN))
    onnx.helper.set_model_props(whole, {"mstk": export.model_dump_json()})
    onnx.save(whole, path)

    image = _image(export, batch=1, fewest=2)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (theirs,) = session.run(["probability"], {"image": image.numpy()})
    with torch.inference_mode():
        difference = float(np.abs(theirs - network.probability(network(image)).numpy()).max())
    if not difference <= TOLERANCE:
        raise MstkError(
            f"ONNX Runtime's probabilities differ from mstk's by {difference:.1e}, and may by "
            f"{TOLERANCE:.0e}. Nothing was exported. Try the versions in constraints.txt."
        )
    return difference


def _trace(
    module: nn.Module, image: torch.Tensor, outputs: list[str], *weights: torch.Tensor
) -> onnx.ModelProto:
    sizes = {0: "batch"} | dict(enumerate("xyz"[: image.ndim - 2], start=2))
    with _quiet():
        program = torch.onnx.export(
            module.eval(),
            (image, list(weights)) if weights else (image,),
            input_names=["image"],
            output_names=outputs,
            dynamic_shapes=(sizes, [None] * len(weights)) if weights else (sizes,),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    return program.model_proto


def _as_function(member: onnx.ModelProto) -> onnx.FunctionProto:
    graph, make = member.graph, onnx.helper
    constants = [make.make_node("Constant", [], [c.name], value=c) for c in graph.initializer]
    inputs, nodes = [each.name for each in graph.input], [*constants, *graph.node]
    return make.make_function(_DOMAIN, _MEMBER, inputs, ["logits"], nodes, member.opset_import)


def _weights(member: nn.Module) -> dict[str, torch.Tensor]:
    named = (*member.named_parameters(), *member.named_buffers())
    return {name: tensor for name, tensor in named if tensor.is_floating_point()}


class _WithWeights(nn.Module):
    """A member whose weights are inputs."""

    def __init__(self, member: nn.Module) -> None:
        super().__init__()
        # DynUNet lists its layers twice. As tied weights, they would not get their own back.
        self._run = partial(functional_call, member, tie_weights=False)
        self._names = list(_weights(member))

    def forward(self, image: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
        return self._run(dict(zip(self._names, weights, strict=True)), image)


class _Call(nn.Module):
    """In a trace, a call of that function with this member's weights."""

    def __init__(self, member: nn.Module, outputs: int) -> None:
        super().__init__()
        self.member, self._outputs = member, outputs

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        inputs = [image, *_weights(self.member).values()]
        shape = (image.shape[0], self._outputs, *image.shape[2:])
        name = f"{_DOMAIN}::{_MEMBER}"
        return torch.onnx.ops.symbolic(name, inputs, dtype=image.dtype, shape=shape, version=1)


class _WithProbability(nn.Module):
    def __init__(self, ensemble: EnsembleNetwork) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.ensemble(image)
        return self.ensemble.probability(logits), logits


def _image(export: Export, *, batch: int, fewest: int) -> torch.Tensor:
    """Its sides all differ, or the exporter could take two of them for one."""
    sides = [unit * count for count, unit in enumerate(export.size_multiples, start=fewest)]
    generator = torch.Generator().manual_seed(0)
    return torch.rand((batch, len(export.inputs), *sides), generator=generator)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on libraries that it could also have used."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
