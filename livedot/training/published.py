"""How the two papers' networks are trained: in their own stages, on tidy scans."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from livedot.arrays import Array
from livedot.physics import halfspace
from livedot.physics.noise import DEFAULT_NOISE
from livedot.physics.paths import GRID_SIDE
from livedot.probe import Probe
from livedot.published import transformer, weights
from livedot.published.fdu_net import FduNet
from livedot.published.parts import measurements, standardised
from livedot.training import batches
from livedot.training.corpus import Corpus
from livedot.training.course import Stage, held_out_count, quick_precision
from livedot.training.loss import image_loss
from livedot.training.optimiser import Optimiser

BATCH = 32
REGION_WEIGHT = 3.0
"""In FDU-net's loss, of a voxel in an anomaly of either property against any other."""
_LEAST_VARIANCE = 0.1
_LENGTHS = (0, 16, 64, 128, 192, transformer.MAX_TOKENS)
"""The scans of a batch lie between two of these, so that little of it is masked."""


class TransformerCourse:
    """The autoencoder, then the encoder against its latent volumes, then both end to end."""

    on_grid = False

    def __init__(self, data: Corpus, probe: Probe, device: torch.device) -> None:
        self._data, self._probe, self._device = data, probe, device
        self._held_out = held_out_count(len(data))
        self._tissues = np.flatnonzero(data.scale == 1)[self._held_out :]
        self._model = transformer.Transformer(len(probe.channels))
        self._teacher = transformer.volume_encoder()
        self.network: nn.Module = nn.ModuleList([self._model, self._teacher]).to(device)
        some = [batches.plain(data, tissue, probe).view for tissue in self._tissues[:500]]
        tokens = torch.cat([transformer.tokens(v.poses, v.readings, probe) for v in some])
        self._model.encoder.z_score.fit(tokens[:, :-4])
        autoencoder = [*self._teacher.parameters(), *self._model.decoder.parameters()]
        encoder = self._model.encoder.parameters()
        self.stages: Sequence[Stage] = [
            Stage("autoencoder", 0.1, BATCH, Optimiser(autoencoder), self._autoencoder),
            Stage("encoder", 0.4, BATCH, Optimiser(encoder), self._encoder),
            Stage("end-to-end", 0.5, BATCH, Optimiser(self._model.parameters()), self._whole),
        ]

    def _autoencoder(self, rng: np.random.Generator, own: slice) -> Tensor:
        true = standardised(self._draw(rng, own)[0])
        with quick_precision(self._device):
            latent = self._latent(true)
            # Noise keeps the decoder useful for the encoder's inexact latent volumes.
            noise = rng.normal(0, 0.3, (BATCH, *latent.shape[1:]))[own]
            found = self._model.decoder(latent + torch.from_numpy(noise).to(latent))
        return functional.mse_loss(found, true)

    def _encoder(self, rng: np.random.Generator, own: slice) -> Tensor:
        true, *inputs = self._draw(rng, own)
        with quick_precision(self._device):
            with torch.no_grad():
                wanted = self._latent(standardised(true))
            return functional.mse_loss(self._model.encoder(*inputs), wanted)

    def _whole(self, rng: np.random.Generator, own: slice) -> Tensor:
        true, *inputs = self._draw(rng, own)
        with quick_precision(self._device):
            found = self._model(*inputs)
        background = true.flatten(2).amin(dim=2, keepdim=True)
        relative = true.flatten(2) / background
        return image_loss(found.flatten(2) / background, relative, relative)

    def _latent(self, tissue: Tensor) -> Tensor:
        return torch.tanh(self._teacher(tissue))

    def _draw(self, rng: np.random.Generator, own: slice) -> tuple[Tensor, ...]:
        """Truths, tokens and their masks. Every length from 1 to the most is as likely."""
        spans = list(pairwise(_LENGTHS))
        low, high = spans[rng.choice(len(spans), p=np.diff(_LENGTHS) / _LENGTHS[-1])]
        examples = [
            batches.tidy(self._data, tissue, self._probe, rng, int(rng.integers(low, high)) + 1)
            for tissue in rng.choice(self._tissues, BATCH)
        ]
        return self._packed(examples[own], high)

    def _packed(self, examples: list[batches.Example], length: int) -> tuple[Tensor, ...]:
        rows = [transformer.tokens(e.view.poses, e.view.readings, self._probe) for e in examples]
        tokens = torch.stack([functional.pad(row, (0, 0, 0, length - len(row))) for row in rows])
        present = torch.arange(length) < torch.tensor([[len(row)] for row in rows])
        true = torch.from_numpy(np.stack([example.truth for example in examples]))
        return tuple(tensor.to(self._device) for tensor in (true, tokens, present))

    def held_out(self) -> tuple[Array, Array]:
        examples = [batches.plain(self._data, t, self._probe) for t in range(self._held_out)]
        true, *inputs = self._packed(examples, transformer.MAX_TOKENS)
        return self._model(*inputs).cpu().numpy(), true.cpu().numpy()

    def write(self, path: Path, recipe: dict[str, Any]) -> None:
        weights.write(path, "transformer", self._model.state_dict(), self._probe, recipe)


class FduNetCourse:
    """The dense layer and its convolutions, then the U-Net on their images."""

    on_grid = True

    def __init__(self, data: Corpus, probe: Probe, device: torch.device) -> None:
        self._data, self._probe, self._device = data, probe, device
        self._held_out = held_out_count(len(data))
        mua, musp = data.background.T
        self._clean = halfspace.readings(mua, musp, probe)[:, None] * data.ratios[:, :, 0]
        self._model = FduNet(len(probe.channels)).to(device)
        self.network: nn.Module = self._model
        some = np.arange(self._held_out, len(data))[:2000]
        inputs = self._scans(some, np.random.default_rng(0))[1].flatten(1)
        self._model.fd.z_score.fit(inputs)
        # The dense layer learns in whitened coordinates, which are folded into its stored weights.
        variances, axes = torch.linalg.eigh(self._model.fd.z_score(inputs).T.cov(correction=0))
        self._whitening = axes * (variances + _LEAST_VARIANCE).rsqrt() @ axes.T
        self._model.fd.dense.register_forward_pre_hook(lambda _, given: given[0] @ self._whitening)
        self.stages: Sequence[Stage] = [
            Stage("fd-net", 0.6, BATCH, Optimiser(self._model.fd.parameters()), self._first),
            Stage("u-net", 0.4, BATCH, Optimiser(self._model.u.parameters()), self._second),
        ]

    def _first(self, rng: np.random.Generator, own: slice) -> Tensor:
        true, measured, region = (tensor[own] for tensor in self._draw(rng))
        with quick_precision(self._device):
            found = self._model.fd(measured)
        return self._region_loss(found, true, region)

    def _second(self, rng: np.random.Generator, own: slice) -> Tensor:
        true, measured, region = (tensor[own] for tensor in self._draw(rng))
        with quick_precision(self._device):
            with torch.no_grad():
                rough = self._model.fd(measured)
            found = self._model.u(rough.float())
        return self._region_loss(found, true, region)

    def _region_loss(self, found: Tensor, true: Tensor, region: Tensor) -> Tensor:
        square = (self._model.to_default_volume(found.float()) - standardised(true)) ** 2
        return (square * torch.where(region, REGION_WEIGHT, 1)).mean()

    def _draw(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        true, measured, region = self._scans(
            rng.integers(self._held_out, len(self._data), BATCH), rng
        )
        if batches.is_own_mirror_image(self._probe) and rng.random() < 0.5:
            rows = measured.unflatten(1, (GRID_SIDE, GRID_SIDE))
            return true.flip(3), rows.flip(1).flatten(1, 2), region.flip(3)
        return true, measured, region

    def _scans(self, tissues: Array, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """Truths, measurements with fresh noise, and the joined masks of both properties."""
        contrast = torch.from_numpy(self._data.contrast[tissues]).float()
        true = contrast * torch.from_numpy(self._data.background[tissues])[..., None, None, None]
        measured = measurements(DEFAULT_NOISE.add(self._clean[tissues], rng), self._probe)
        region = (contrast > 1.1).any(dim=1, keepdim=True)
        return tuple(tensor.to(self._device) for tensor in (true, measured, region))

    def held_out(self) -> tuple[Array, Array]:
        true, measured, _ = self._scans(np.arange(self._held_out), np.random.default_rng(0))
        return self._model(measured).cpu().numpy(), true.cpu().numpy()

    def write(self, path: Path, recipe: dict[str, Any]) -> None:
        folded = {"fd.dense.weight": self._model.fd.dense.weight @ self._whitening}
        weights.write(path, "fdu-net", self._model.state_dict() | folded, self._probe, recipe)
