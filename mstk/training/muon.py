"""Muon (Jordan et al. 2024): momentum, with each kernel's update made orthogonal.

Every direction of a layer then learns at one pace. Rare features, such as those of small
lesions, are picked up in a few hundred steps.
"""

from collections.abc import Sequence

import torch

_MOMENTUM, _LARGE_KERNEL = 0.9, 100_000
_ROUNDS, _QUINTIC = 5, (3.4445, -4.775, 2.0315)


class Muon:
    """Updates convolution kernels. `momenta` has its whole state.

    The updates of large kernels are orthogonalised in `dtype`, since that would outlast the step.
    """

    def __init__(
        self, kernels: Sequence[torch.Tensor], weight_decay: float, dtype: torch.dtype | None = None
    ) -> None:
        self._kernels, self._weight_decay, self._dtype = kernels, weight_decay, dtype
        self.momenta = [torch.zeros_like(kernel) for kernel in kernels]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move each kernel against its gradient, with Nesterov momentum."""
        for kernel, momentum in zip(self._kernels, self.momenta, strict=True):
            assert kernel.grad is not None
            torch.add(kernel.grad, momentum, alpha=_MOMENTUM, out=momentum)
            ahead = kernel.grad.add(momentum, alpha=_MOMENTUM).movedim(1, -1)
            if self._dtype and kernel.numel() > _LARGE_KERNEL:
                ahead = ahead.to(self._dtype)
            update = orthogonalised(ahead.flatten(1)).reshape(ahead.shape).movedim(-1, 1)
            kernel.mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate)


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values brought near 1, by Newton–Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
