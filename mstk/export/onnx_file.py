"""Writes an ensemble as ONNX, and holds the file to the network."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

from mstk.config.export import Export
from mstk.errors import MstkError
from mstk.export.network import EnsembleNetwork

TOLERANCE = 1e-4
_OPSET = 18


def write_onnx(path: Path, network: EnsembleNetwork, export: Export) -> float:
    """Write the file, and return how far ONNX Runtime's probabilities lie from torch's.

    That is measured on an image of another size than the one that was traced.
    """
    graph, names = _WithProbability(network).eval(), ("x", "y", "z")[: len(export.size_multiples)]
    sizes = {0: "batch"} | dict(enumerate(names, start=2))
    with _quiet():
        program = torch.onnx.export(
            graph,
            (_image(export, batch=2, fewest=3),),
            input_names=["image"],
            output_names=["probability", "logits"],
            dynamic_shapes=(sizes,),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Their stack traces name this machine's folders.
    program.model.metadata_props["mstk"] = export.model_dump_json()
    program.save(path, external_data=False)

    image = _image(export, batch=1, fewest=2)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (theirs,) = session.run(["probability"], {"image": image.numpy()})
    with torch.inference_mode():
        difference = float(np.abs(theirs - graph(image)[0].numpy()).max())
    if not difference <= TOLERANCE:
        raise MstkError(
            f"ONNX Runtime's probabilities differ from mstk's by {difference:.1e}, and may by "
            f"{TOLERANCE:.0e}. Nothing was exported. Try the versions in constraints.txt."
        )
    return difference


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
