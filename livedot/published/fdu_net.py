"""FDU-net for frequency-domain scans: Dale et al. (2024), doi:10.1117/1.JBO.29.7.076004.

Sections 1.2 and 5.2 of that paper give the structure, and 2.3 the 4 mm voxels. The sizes are ours.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from livedot.physics.paths import GRID_SIDE
from livedot.published.parts import Convolution, Enlargement, ZScore, absolute

_LEVELS = (4, 4, 2), (7, 7, 3), (13, 13, 6)
_WIDTHS = 64, 32, 16


class FdNet(nn.Module):
    """From measurements [scan, pose, measurement] to standardised tissue on 4 mm voxels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inputs, width = GRID_SIDE**2 * 2 * channels, _WIDTHS[-1]
        self.z_score = ZScore(inputs)
        self.dense = nn.Linear(inputs, 2 * int(np.prod(_LEVELS[-1])))
        self.encode = nn.Sequential(Convolution(2, width), nn.ReLU())
        self.decode = nn.Sequential(Convolution(width, width), nn.ReLU(), Convolution(width, 2))

    def forward(self, measurements: Tensor) -> Tensor:
        voxels = torch.tanh(self.dense(self.z_score(measurements.flatten(1))))
        return self.decode(self.encode(voxels.unflatten(1, (2, *_LEVELS[-1]))))


class UNet(nn.Module):
    """Corrects an image on 4 mm voxels."""

    def __init__(self) -> None:
        super().__init__()
        low, middle, top = _WIDTHS
        self.down = nn.ModuleList(Convolution(*pair) for pair in ((2, top), (top, middle)))
        self.bottom = nn.Sequential(Convolution(middle, low), nn.ReLU(), Convolution(low, middle))
        self.enlarge = nn.ModuleList([Enlargement(*_LEVELS[:2]), Enlargement(*_LEVELS[1:])])
        self.up = nn.ModuleList(Convolution(*pair) for pair in ((2 * middle, top), (2 * top, top)))
        self.out = nn.Conv3d(top, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        features, skipped = image, []
        for down in self.down:
            skipped.append(functional.relu(down(features)))
            features = functional.max_pool3d(skipped[-1], 2, ceil_mode=True)
        features = functional.relu(self.bottom(features))
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            features = functional.relu(up(torch.cat([enlarge(features), skipped.pop()], dim=1)))
        return image + self.out(features)


class FduNet(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fd = FdNet(channels)
        self.u = UNet()
        self.to_default_volume = Enlargement(_LEVELS[-1], (25, 25, 12))

    def forward(self, measurements: Tensor) -> Tensor:
        """[scan, property, x, y, z], in 1/mm."""
        return absolute(self.to_default_volume(self.u(self.fd(measurements))))
