"""Copies to and from a device. Through pinned memory, those of CUDA run at the speed of its bus."""

import torch


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The tensor on `device`. The copy runs while the caller goes on."""
    if device.type != "cuda" or tensor.is_cuda or tensor.requires_grad:
        return tensor.to(device)
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)


def download(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor on the CPU."""
    if not tensor.is_cuda:
        return tensor.cpu()
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor.contiguous())
