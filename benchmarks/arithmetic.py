"""The least time that this CPU needs for a model's convolutions."""

from pathlib import Path

from benchmarks.measure import typical_seconds

_SIDE = 2048


def least_seconds(folder: Path, cases: Path) -> float:
    """Per case: the products of the plain networks on mstk's windows, at a large matrix's rate."""
    import torch
    from monai.inferers import sliding_window_inference
    from torch.utils.flop_counter import FlopCounterMode

    from mstk.cases.sources import read_for_model
    from mstk.config.model import Model
    from mstk.inference.windows import OVERLAP, window_shape
    from mstk.networks.backend import Backend
    from mstk.networks.weights import load_members
    from mstk.preparation.reading import check_case, read_prepared

    model = Model.load(folder)
    network, dims = load_members(model, folder)[0].to("meta"), model.network.spatial_dims
    listed, operations = read_for_model(cases, model.channels).cases, 0
    for case in listed:
        inputs, *shape = read_prepared(check_case(case, model), model).image.shape
        window = window_shape(shape, model.network, model.inference, model.resized_to)
        windows: list[torch.Tensor] = []
        blank = torch.zeros(1, 1, *shape[:dims])
        sliding_window_inference(
            blank, window, 1, lambda x, seen=windows: seen.append(x) or x, OVERLAP
        )
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, inputs, *window, device="meta"))
        operations += counter.get_total_flops() * len(windows) * (shape[2] if dims == 2 else 1)
    matrix = torch.randn(_SIDE, _SIDE, dtype=Backend.choose("cpu").dtype)
    rate = 2 * _SIDE**3 / min(typical_seconds(lambda: matrix @ matrix, 3) for _ in range(5))
    return operations * model.passes * 2 ** len(model.flips) / len(listed) / rate
