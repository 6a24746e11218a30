"""What the two networks share. Their volumes are [scan, channel, x, y, z]."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from livedot.arrays import Array
from livedot.physics import halfspace
from livedot.probe import Probe

_TYPICAL = (0.005, 1.0)
_LOG_SPREAD = (0.5, 0.3)
_MAX_LOG = 4.0


def measurements(readings: Array, probe: Probe) -> Tensor:
    """[..., (log amplitudes, phases)], against typical tissue so that no phase wraps."""
    logs = np.log(readings / halfspace.readings(*_TYPICAL, probe))
    return torch.from_numpy(np.concatenate([logs.real, logs.imag], axis=-1)).float()


def standardised(tissue: Tensor) -> Tensor:
    """(mua, musp) as logarithms of about unit size."""
    typical, spread = _constants(tissue)
    return (tissue / typical).log() / spread


def absolute(values: Tensor) -> Tensor:
    typical, spread = _constants(values.float())
    return typical * (values * spread).clamp(-_MAX_LOG, _MAX_LOG).exp()


def _constants(like: Tensor) -> Tensor:
    return like.new_tensor([_TYPICAL, _LOG_SPREAD])[..., None, None, None]


class ZScore(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))

    def fit(self, examples: Tensor) -> None:
        rows = examples.flatten(0, -2)
        self.mean.copy_(rows.mean(dim=0))
        self.deviation.copy_(rows.std(dim=0) + 1e-3)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class Convolution(nn.Conv3d):
    """3 × 3 × 3, with the channels last in memory, which is several times quicker."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")

    def forward(self, volumes: Tensor) -> Tensor:
        return super().forward(volumes.contiguous(memory_format=torch.channels_last_3d))


class Enlargement(nn.Module):
    """Trilinear, to voxels that fill the same box."""

    along_x: Tensor
    along_y: Tensor
    along_z: Tensor

    def __init__(self, small: tuple[int, int, int], large: tuple[int, int, int]) -> None:
        super().__init__()
        # Three matrix products take a fraction of the time of torch's own 3D interpolation.
        for axis, old, new in zip("xyz", small, large, strict=True):
            matrix = functional.interpolate(
                torch.eye(old)[None], new, mode="linear", align_corners=axis != "z"
            )
            self.register_buffer(f"along_{axis}", matrix[0].T.contiguous(), persistent=False)

    def forward(self, volumes: Tensor) -> Tensor:
        values = self.along_x @ volumes.movedim(1, -1).flatten(2)
        values = self.along_y @ values.unflatten(2, (volumes.shape[3], -1))
        values = self.along_z @ values.unflatten(3, (volumes.shape[4], -1))
        return values.movedim(-1, 1)
