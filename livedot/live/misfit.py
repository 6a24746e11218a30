"""How much of a scan the network's picture of the tissue leaves unexplained."""

import torch
from torch import Tensor

from livedot.live.inputs import Inputs

_MODEL_ERROR = 0.1
"""Of the changes' own size: what the explainer misses on tissue that it knows."""
_CALIBRATION_ERROR = 0.03


def misfit(explained: Tensor, inputs: Inputs) -> Tensor:
    """[view]: the RMS residual, over what noise, calibration and the explainer's error allow."""
    weight = inputs.weight[..., None]

    def sums(values: Tensor) -> Tensor:
        totals = inputs.spread[:, None, None].expand(-1, *values.shape[1:])
        return torch.zeros_like(totals).index_add(0, inputs.view, weight * values)

    count = sums(torch.ones_like(weight)) + 1e-6
    residual = inputs.changes - explained
    offset = sums(residual) / count
    power = sums(inputs.changes**2).sum(dim=(1, 2), keepdim=True) / count.sum(dim=1, keepdim=True)
    allowed = inputs.noise[..., None] ** 2 + _MODEL_ERROR**2 / 2 * power[inputs.view]
    # An error that a channel makes at every pose is weighed as one of calibration.
    scatter = sums((residual - offset[inputs.view]) ** 2 / allowed)
    squares = scatter + count * (offset / _CALIBRATION_ERROR) ** 2
    return (squares.mean(dim=2).sum(dim=1) / count.sum(dim=(1, 2)) + 1e-9).sqrt()
