"""Layers that record how their channels behave when the scan is given a quarter turn."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

QUADRANTS = 4


class Channels(NamedTuple):
    size: int
    directed: int = 0
    """The first so many come in four groups, one for each quadrant. The rest have no direction."""

    @classmethod
    def share(cls, size: int, directed: float) -> "Channels":
        return cls(size, QUADRANTS * round(size * directed / QUADRANTS))

    def turned(self) -> Tensor:
        """The order of the channels after a quarter turn."""
        order = torch.arange(self.size)
        order[: self.directed] = order[: self.directed].roll(self.directed // QUADRANTS)
        return order


class Dense(nn.Linear):
    def __init__(self, inputs: Channels, outputs: Channels) -> None:
        super().__init__(inputs.size, outputs.size)
        self.sides = inputs, outputs


class Convolution(nn.Conv2d):
    """3 × 3, on maps laid out as [view, x, y, channel]."""

    def __init__(self, inputs: Channels, outputs: Channels, stride: int = 1) -> None:
        super().__init__(inputs.size, outputs.size, 3, stride, padding=1)
        self.sides = inputs, outputs
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Refinement(nn.Module):
    """Divides a square map's spacing by `factor`, bilinearly."""

    matrix: Tensor

    def __init__(self, side: int, factor: int = 2) -> None:
        super().__init__()
        self.sides = side, factor * (side - 1) + 1
        offsets = torch.arange(self.sides[1])[:, None] / factor - torch.arange(side)
        self.register_buffer("matrix", (1 - offsets.abs()).clamp(min=0), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        # Torch's own interpolation is quicker forward, but its gradient is slow.
        if not torch.is_grad_enabled():
            planes, size = maps.permute(0, 3, 1, 2), (self.sides[1],) * 2
            planes = functional.interpolate(planes, size, mode="bilinear", align_corners=True)
            return planes.permute(0, 2, 3, 1)
        along_y = (self.matrix @ maps).flatten(2)
        return (self.matrix @ along_y).unflatten(2, (self.sides[1], -1))


def turns(network: nn.Module) -> dict[Tensor, Tensor]:
    """For each parameter, which of its own flattened elements a quarter turn puts in each place.

    A network whose parameters this leaves unchanged turns its image with the scan.
    """
    found: dict[Tensor, Tensor] = {}
    for layer in network.modules():
        if isinstance(layer, Dense | Convolution):
            inputs, outputs = (side.turned() for side in layer.sides)
            index = torch.arange(layer.weight.numel()).view(layer.weight.shape)[outputs][:, inputs]
            found[layer.weight] = index.rot90(1, (2, 3)) if index.ndim == 4 else index
            assert layer.bias is not None
            found[layer.bias] = outputs
    return {parameter: index.flatten().to(parameter.device) for parameter, index in found.items()}
