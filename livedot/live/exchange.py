"""The traffic between tokens and the map.

Its messages come in four groups, one for each quadrant that a probe can point into, and a token
meets the group of its own. That lets training hold the network symmetric under quarter turns.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from livedot.live.inputs import Inputs


def read(maps: Tensor, inputs: Inputs, message: int) -> Tensor:
    """From [view, x, y, (quadrant, message)] to [(token, point), message]."""
    return _product(maps.view(-1, message), inputs, False)


def write(messages: Tensor, inputs: Inputs, message: int) -> Tensor:
    """From [token, (point, message)] to [(view, x, y, quadrant), message]."""
    return _product(messages.reshape(-1, message), inputs, True)


def _product(rows: Tensor, inputs: Inputs, write: bool) -> Tensor:
    """With the inputs' reading matrix, or with its transpose."""
    if torch.is_grad_enabled():
        return _Differentiable.apply(rows, inputs, write)
    if write:
        index, weight, start = inputs.write_index, inputs.write_weight, inputs.write_start
    else:
        index, weight, start = inputs.read_index, inputs.read_weight, inputs.read_start
    return functional.embedding_bag(
        index, rows.detach().contiguous(), start, mode="sum", per_sample_weights=weight.to(rows)
    )


class _Differentiable(torch.autograd.Function):
    """Each product is the other's gradient, which is far quicker than embedding_bag's own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, inputs: Inputs, write: bool) -> Tensor:
        ctx.inputs, ctx.write = inputs, write
        return _product(rows, inputs, write)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradients[0], ctx.inputs, not ctx.write), None, None
