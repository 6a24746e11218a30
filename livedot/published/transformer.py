"""The network of "Towards real-time diffuse optical tomography with a handheld scanning probe".

Section 2.3 of that paper gives the structure. The sizes are ours.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from livedot.arrays import Array
from livedot.physics.paths import SCAN_MM
from livedot.probe import Probe
from livedot.published.parts import Convolution, Enlargement, ZScore, absolute, measurements

MAX_TOKENS = 256
_EMBEDDING = 128
_LAYERS = 3
_HEADS = 4
_LATENT_CHANNELS = 16
_LEVELS = (4, 4, 2), (7, 7, 3), (13, 13, 6)


def tokens(poses: Array, readings: Array, probe: Probe) -> Tensor:
    """[token, (measurements less their mean, that mean, x, y, cos θ, sin θ)]

    The split is ours. Without it, the spread of backgrounds drowns the anomalies' signal.
    """
    measured = measurements(readings, probe)
    mean = measured.mean(dim=0).expand_as(measured)
    angles = np.radians(poses[:, 2])
    positions = np.column_stack([poses[:, :2] / SCAN_MM, np.cos(angles), np.sin(angles)])
    return torch.cat([measured - mean, mean, torch.from_numpy(positions).float()], dim=1)


class _Layer(nn.Module):
    """Masked self-attention, then a feed-forward block."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(
            nn.LayerNorm(_EMBEDDING), nn.Linear(_EMBEDDING, 3 * _EMBEDDING)
        )
        self.join = nn.Linear(_EMBEDDING, _EMBEDDING)
        self.feed = nn.Sequential(
            nn.LayerNorm(_EMBEDDING),
            nn.Linear(_EMBEDDING, 2 * _EMBEDDING),
            nn.ReLU(),
            nn.Linear(2 * _EMBEDDING, _EMBEDDING),
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        heads = self.project(states).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.flatten(1, 2)
        # Written out, this trains in half the time of torch's fused attention on a processor.
        scores = torch.baddbmm(mask, query, key.mT, alpha=(_EMBEDDING / _HEADS) ** -0.5)
        heard = (scores.softmax(dim=2) @ value).unflatten(0, (-1, _HEADS))
        states = states + self.join(heard.transpose(1, 2).flatten(2))
        return states + self.feed(states)


class Encoder(nn.Module):
    """From tokens [scan, token, feature], of which some are present, to latent volumes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.z_score = ZScore(4 * channels)
        self.measurement = nn.Linear(4 * channels, _EMBEDDING)
        self.position = nn.Linear(_EMBEDDING + 4, _EMBEDDING)
        # Four inputs among so many would start too faint to be heard.
        nn.init.normal_(self.position.weight[:, -4:], std=1.5)
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS))
        self.latent = nn.Linear(_EMBEDDING, _LATENT_CHANNELS * int(np.prod(_LEVELS[0])))

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        measured = self.measurement(self.z_score(tokens[..., :-4]))
        placed = self.position(torch.cat([measured, tokens[..., -4:]], dim=2))
        states = measured + functional.relu(placed)
        mask = torch.where(present, 0, -1e9).repeat_interleave(_HEADS, dim=0)[:, None]
        for layer in self.layers:
            states = layer(states, mask)
        weights = present[..., None].float()
        mean = (states * weights).sum(dim=1) / weights.sum(dim=1)
        return self.latent(mean).unflatten(1, (_LATENT_CHANNELS, *_LEVELS[0]))


class Decoder(nn.Sequential):
    """From latent volumes to standardised tissue."""

    def __init__(self) -> None:
        super().__init__(
            *(Convolution(_LATENT_CHANNELS, 64), nn.SiLU(), Enlargement(*_LEVELS[:2])),
            *(Convolution(64, 32), nn.SiLU(), Enlargement(*_LEVELS[1:])),
            *(Convolution(32, 16), nn.SiLU(), Convolution(16, 16)),
        )

    def forward(self, latent: Tensor) -> Tensor:
        # The last up-sampling lays each voxel's 16 channels out as 2 × 2 × 2 voxels of 2.
        blocks = super().forward(latent).unflatten(1, (2, 2, 2, 2)).permute(0, 1, 5, 2, 6, 3, 7, 4)
        return blocks.reshape(len(latent), 2, 26, 26, 12)[:, :, :25, :25].float()


def volume_encoder() -> nn.Sequential:
    """The autoencoder's other half, which only training uses."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((2, 8), (8, 32), (32, 64)):
        layers += [Convolution(inputs, outputs), nn.MaxPool3d(2, ceil_mode=True), nn.SiLU()]
    return nn.Sequential(*layers, Convolution(64, _LATENT_CHANNELS))


class Transformer(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encoder = Encoder(channels)
        self.decoder = Decoder()

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """[scan, property, x, y, z], in 1/mm."""
        return absolute(self.decoder(self.encoder(tokens, present)))
