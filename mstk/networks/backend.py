"""Which device runs the networks, and in which number type."""

import logging
import re
from dataclasses import dataclass

import torch

from mstk.config.run import Hardware
from mstk.errors import InputError
from mstk.parallel import process_number
from mstk.transfers import upload

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backend:
    """A device, and the type in which it runs convolutions."""

    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Backend":
        """`auto` takes CUDA, then MPS, then the CPU, and bfloat16 only where it is native.

        Unless one is named, the workers of a machine take its GPUs in turn.
        """
        if precision.lower() not in ("auto", "float32"):
            raise InputError(f"--precision is '{precision}'. Use auto or float32.")
        chosen = _find_device(device.lower())
        if chosen.type == "cuda":
            torch.backends.cudnn.deterministic = True  # Otherwise results differ from run to run.
            if chosen.index is None:
                chosen = torch.device("cuda", process_number() % torch.cuda.device_count())
        if precision.lower() == "auto" and _has_native_bfloat16(chosen):
            return cls(chosen, torch.bfloat16)
        if chosen.type == "cuda":
            torch.backends.cudnn.allow_tf32 = False  # TF32 keeps 10 of float32's 23 bits.
        return cls(chosen, torch.float32)

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def hardware(self) -> Hardware:
        return Hardware(device=self.device.type, precision=self.precision)

    def place(self, tensor: torch.Tensor) -> torch.Tensor:
        """Move a batch or a kernel to the device, in its type and its fastest layout."""
        return self.lay_out(upload(tensor, self.device).to(self.dtype))

    def lay_out(self, tensor: torch.Tensor) -> torch.Tensor:
        """Store a batch or a kernel with its channels last, except on MPS."""
        if self.device.type == "mps" or tensor.ndim < 4:
            return tensor.contiguous()
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def chosen_gpu(device: str, index: int | None) -> str:
    """The GPU that `--cuda` and `--GPU_id` ask for, or the CPU if there is none."""
    if device.lower() != "auto":
        raise InputError("--device, and --cuda or --GPU_id, both choose the device. Give one.")
    if index is not None and index < 0:
        raise InputError(f"--GPU_id is {index}. Give 0 or more.")
    if not torch.cuda.is_available():
        logger.warning("PyTorch finds no CUDA device here, so the CPU is used.")
        return "cpu"
    return "cuda" if index is None else f"cuda:{index}"


def _find_device(name: str) -> torch.device:
    if name == "auto":
        gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((kind for kind, present in gpus.items() if present), "cpu"))
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"--device is '{name}'. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name)
    if (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()) or (
        device.type == "mps" and not torch.backends.mps.is_available()
    ):
        raise InputError(f"PyTorch finds no device '{name}' here. Use --device auto or cpu.")
    return device


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        features = torch.cpu.get_capabilities()
        return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return False
