"""Tokens and a map: a network with the scan's geometry built in.

Each token keeps a feature vector, and the tissue keeps a 2D feature map with depth carried in its
channels. In each round, every token reads the map at a few points along the probe, thinks, and
writes back to those points; then convolutions at two scales update the map. The cost is linear in
tokens, and their order changes nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from livedot.live import exchange
from livedot.live.inputs import ANGLE, CONTEXT, NODES_MM, RINGS, Inputs
from livedot.live.layers import QUADRANTS, Channels, Convolution, Dense, Refinement
from livedot.volume import DEFAULT_Z_MM

_DEPTHS = len(DEFAULT_Z_MM)
_MAX_LOG_CONTRAST = 2.6
_COARSE_SIDE = len(NODES_MM) // 2 + 1


@dataclass(frozen=True)
class Sizes:
    features: int
    points: int
    rounds: int = 6
    pointwise_rounds: int = 4
    """In the first so many, the fine map's nodes hear of each other only through the coarse map."""
    token: int = 32
    token_hidden: int = 80
    message: int = 16
    fine: int = 32
    coarse: int = 80
    context: int = 64
    head: int = 96
    directed: float = 0.35
    """The share of a map's channels that have a direction."""
    explainer: int = 128
    """The width of the explainer, or 0 if there is none."""

    def channels(self) -> tuple[Channels, Channels, Channels]:
        """Of the fine map, the coarse map and the context."""
        fine, coarse = (Channels.share(n, self.directed) for n in (self.fine, self.coarse))
        return fine, coarse, Channels(self.context)


class Maps(NamedTuple):
    """All that the network has concluded about some views."""

    fine: Tensor
    coarse: Tensor
    context: Tensor


class Images(NamedTuple):
    """Each is [view, property, x, y, z]."""

    value: Tensor
    deviation: Tensor
    anomaly_logit: Tensor


class Exchange(nn.Module):
    """Tokens read the map, update themselves and write back."""

    def __init__(self, sizes: Sizes, first: bool) -> None:
        super().__init__()
        messages = sizes.points * sizes.message
        self.split = [sizes.token, messages]
        fine, _, context = sizes.channels()
        posted, hidden = Channels.share(QUADRANTS * sizes.message, 1), Channels(sizes.token_hidden)
        self.offer = None if first else Dense(fine, posted)
        self.steer = Dense(context, hidden)
        self.think = Dense(Channels(sizes.token + (0 if first else messages)), hidden)
        self.answer = Dense(hidden, Channels(sizes.token + messages))
        self.accept = Dense(posted, fine)
        self.message = sizes.message

    def forward(
        self, tokens: Tensor, fine: Tensor, context: Tensor, share: Tensor, inputs: Inputs
    ) -> tuple[Tensor, Tensor]:
        seen = tokens
        if self.offer is not None:
            read = exchange.read(self.offer(fine), inputs, self.message)
            seen = torch.cat([tokens, read.view(-1, self.split[1])], dim=1)
        steering = self.steer(context).index_select(0, inputs.view)
        update, messages = self.answer(_active(self.think(seen), steering)).split(self.split, dim=1)
        written = exchange.write(messages, inputs, self.message)
        return tokens + update, fine + self.accept(written.view(*fine.shape[:3], -1) * share)


class Smoothing(nn.Module):
    """Residual convolutions on a coarse map, the view's context and the fine map, in turn."""

    def __init__(self, sizes: Sizes, pointwise: bool) -> None:
        super().__init__()
        fine, coarse, context = sizes.channels()
        self.down = Convolution(fine, coarse, stride=2)
        self.steer = Dense(context, coarse)
        self.coarse = Convolution(coarse, coarse)
        self.pool = Dense(coarse, context)
        self.up = Dense(coarse, fine)
        self.refine = Refinement(_COARSE_SIDE)
        self.fine = Dense(fine, fine) if pointwise else Convolution(fine, fine)
        self.mix = Dense(fine, fine)

    def forward(self, fine: Tensor, coarse: Tensor, context: Tensor) -> tuple[Tensor, ...]:
        hidden = functional.silu(self.down(fine) + coarse + self.steer(context)[:, None, None])
        coarse = coarse + self.coarse(hidden)
        hidden = functional.silu(coarse)
        # The context is squashed, or it would feed back on itself without bound.
        context = context + torch.tanh(self.pool(hidden.mean(dim=(1, 2))))
        guide = self.refine(self.up(hidden))
        return fine + self.mix(_active(self.fine(fine), guide)), coarse, context


class Explainer(nn.Module):
    """Predicts each token's changes from the finished maps and its pose, without its readings."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        fine, _, context = sizes.channels()
        hidden, self.message = Channels(sizes.explainer), 2 * sizes.message
        self.heard = sizes.points * self.message
        self.offer = Dense(fine, Channels.share(QUADRANTS * self.message, 1))
        self.steer = Dense(context, hidden)
        self.think = Dense(Channels(self.heard + ANGLE), hidden)
        self.out_changes = Dense(hidden, Channels((sizes.features - ANGLE) // 2))

    def forward(self, maps: Maps, inputs: Inputs) -> Tensor:
        """As `inputs.changes`."""
        read = exchange.read(self.offer(maps.fine), inputs, self.message).view(-1, self.heard)
        hidden = self.think(torch.cat([read, inputs.tokens[:, -ANGLE:]], dim=1))
        hidden = _active(hidden, self.steer(maps.context).index_select(0, inputs.view))
        changes = self.out_changes(hidden) * inputs.spread.index_select(0, inputs.view)[:, None]
        return changes.unflatten(1, (-1, 2))


class Network(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        fine, coarse, context = sizes.channels()
        head, rounds = Channels.share(sizes.head, sizes.directed), range(sizes.rounds)
        self.embed_token = Dense(Channels(sizes.features), Channels(sizes.token))
        self.embed_context = Dense(Channels(CONTEXT), context)
        self.embed_density = Dense(Channels.share(QUADRANTS, 1), fine)
        self.exchanges = nn.ModuleList(Exchange(sizes, i == 0) for i in rounds)
        self.smoothings = nn.ModuleList(
            Smoothing(sizes, i < sizes.pointwise_rounds) for i in rounds
        )
        self.head_fine = Dense(fine, head)
        self.head_coarse = Dense(coarse, head)
        self.out_image = Dense(head, Channels(4 * _DEPTHS))
        self.out_deviation = Dense(head, Channels(2 * _DEPTHS))
        self.out_drift = Dense(coarse, Channels(2 * _DEPTHS))
        self.out_background = Dense(context, Channels(2))
        self.coarse_to_fine = Refinement(_COARSE_SIDE - RINGS)
        self.coarse_to_voxels = Refinement(_COARSE_SIDE - RINGS, 4)
        self.fine_to_voxels = Refinement(len(NODES_MM) - 2 * RINGS)
        self.explainer = Explainer(sizes) if sizes.explainer else None

    def forward(self, inputs: Inputs) -> Images:
        return self.images(self.maps(inputs), inputs)

    def maps(self, inputs: Inputs) -> Maps:
        tokens = self.embed_token(inputs.tokens)
        context = functional.silu(self.embed_context(inputs.context))
        fine = self.embed_density(torch.log1p(inputs.density))
        coarse = fine.new_zeros(())
        share = (2 / (inputs.density.sum(dim=3, keepdim=True) + 0.5)).to(fine.dtype)
        for meeting, smoothing in zip(self.exchanges, self.smoothings, strict=True):
            tokens, fine = meeting(tokens, fine, context, share, inputs)
            fine, coarse, context = smoothing(fine, coarse, context)
        return Maps(fine, coarse, context)

    def images(self, maps: Maps, inputs: Inputs) -> Images:
        fine, coarse, context = maps
        core, half = slice(RINGS, -RINGS), slice(RINGS // 2, -RINGS // 2)
        hidden = self.head_fine(fine[:, core, core])
        hidden = hidden + self.coarse_to_fine(self.head_coarse(coarse[:, half, half]))
        # Interpolating before the last nonlinearity lets an edge fall between the map's nodes.
        hidden = self.fine_to_voxels(hidden).relu_()
        logit, level = _planes(self.out_image(hidden)).chunk(2, dim=1)
        logit = 3 * logit - 2
        inside = torch.sigmoid(logit)
        excess = torch.exp(_MAX_LOG_CONTRAST * torch.tanh(0.25 + level / 4)) - 1
        # Readings that are all alike leave the background at their half-space fit.
        spread = inputs.spread[:, None, None, None, None]
        drift = _planes(self.coarse_to_voxels(self.out_drift(coarse[:, half, half]) / 4))
        shift = (self.out_background(context)[..., None, None, None] + drift) * spread
        background = inputs.bulk[..., None, None, None] * torch.exp(torch.tanh(shift))
        # The deviation learns from the image's features and errors, and has no say in either.
        rest = _planes(self.out_deviation(hidden.detach())).sub(3).clamp(-6, 2).mul(2).exp()
        doubt = (inside * (1 - inside) * excess**2).detach()
        deviation = background.detach() * torch.sqrt(rest + doubt)
        return Images(background * (1 + inside * excess), deviation, logit)


def _active(values: Tensor, added: Tensor) -> Tensor:
    """SiLU of the sum. It overwrites `values`, since fresh memory costs more than the sums."""
    return functional.silu(values.add_(added), inplace=not torch.is_grad_enabled())


def _planes(maps: Tensor) -> Tensor:
    """[view, x, y, (plane, z)] as [view, plane, x, y, z]."""
    return maps.unflatten(3, (-1, _DEPTHS)).permute(0, 3, 1, 2, 4).contiguous().float()
