import pytest
import torch

from mstk.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(8, 50), (50, 8), (1, 9)])
def test_the_singular_vectors_stay_and_the_values_come_near_1(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-4
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < values.diag().min() <= values.diag().max() < 1.2


def test_steps_equal_torchs_muon_on_the_flattened_kernel():
    generator = torch.Generator().manual_seed(0)
    kernel = torch.randn(6, 4, 3, 3, 3, generator=generator).to(
        memory_format=torch.channels_last_3d
    )
    flat = kernel.flatten(1).clone()
    ours, theirs = Muon([kernel], 0.1), torch.optim.Muon([flat], 0.5, 0.1, momentum=0.9)
    for _ in range(4):
        kernel.grad = torch.randn(kernel.shape, generator=generator)
        flat.grad = kernel.grad.flatten(1).clone()
        ours.step(0.5)
        theirs.step()
    # torch orthogonalises in bfloat16.
    torch.testing.assert_close(kernel.flatten(1), flat, atol=0.015, rtol=0)
