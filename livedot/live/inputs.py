"""From views of scans to the network's inputs.

The physics is taken out first. A half-space is fitted to each view, and each reading becomes the
change of log(mua) and log(musp) that would explain it alone. That makes the inputs alike from one
background and wavelength to the next.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from livedot.arrays import Array
from livedot.live.layers import QUADRANTS
from livedot.live.state import View
from livedot.physics import bulk
from livedot.physics.noise import DEFAULT_NOISE
from livedot.probe import Probe, place

NODES_MM = np.array([-40.0, -30.0, *range(-24, 25, 4), 30.0, 40.0])
"""The feature map's lattice: even under the volume, and wider in the two rings around it."""
RINGS = 2
CONTEXT = 7
ANGLE = 2
"""A token's last so many features give the probe's angle within its quadrant."""

_USELESS_NOISE = 0.08
"""The relative noise at which a reading counts for half. Far past it, phase means nothing."""
_POINT_GAP_MM = 7.0
_MAX_POINTS = 12


class Inputs(NamedTuple):
    """A batch of views. Their tokens lie end to end, with no padding."""

    tokens: Tensor
    """[token, feature]"""
    view: Tensor
    """[token]: the view that each token belongs to."""
    changes: Tensor
    """[token, channel, (log amplitude, phase)]: the readings against the half-space fit."""
    noise: Tensor
    weight: Tensor
    """[token, channel]: as `reliability` gives them."""
    context: Tensor
    """[view, CONTEXT]"""
    bulk: Tensor
    """[view, property]: the half-space fit."""
    spread: Tensor
    """[view]: how far the readings stray from that fit, as a change in a log property."""
    density: Tensor
    """[view, x, y, quadrant]: how many points lie near each node of the map."""
    read_index: Tensor
    read_weight: Tensor
    read_start: Tensor
    """A sparse matrix by rows: bilinear interpolation from (view, x, y, quadrant) to points."""
    write_index: Tensor
    write_weight: Tensor
    write_start: Tensor
    """Its transpose."""

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(tensor.to(device) for tensor in self))

    def padded(self, multiple: int) -> "Inputs":
        """With idle tokens up to a multiple, since each new size costs bfloat16 a compilation."""
        idle, points = -len(self.tokens) % multiple, len(self.read_start) // len(self.tokens)
        end = len(self.read_index)
        return self._replace(
            tokens=functional.pad(self.tokens, (0, 0, 0, idle)),
            view=functional.pad(self.view, (0, idle)),
            changes=functional.pad(self.changes, (0, 0, 0, 0, 0, idle)),
            noise=functional.pad(self.noise, (0, 0, 0, idle), value=1),
            weight=functional.pad(self.weight, (0, 0, 0, idle)),
            read_start=functional.pad(self.read_start, (0, idle * points), value=end),
        )


def feature_count(probe: Probe) -> int:
    return 4 * len(probe.channels) + ANGLE


@lru_cache(maxsize=32)
def touch_points(probe: Probe) -> Array:
    """Where, in the probe's frame, a token meets the map: at its optodes and between them."""
    sources, detectors = probe.sources_mm, probe.detectors_mm
    candidates = np.vstack([sources, detectors, (sources + detectors) / 2])
    points = candidates[:1]
    while len(points) < _MAX_POINTS:
        gaps = np.linalg.norm(candidates[:, None] - points, axis=2).min(axis=1)
        if gaps.max() < _POINT_GAP_MM:
            break
        points = np.vstack([points, candidates[gaps.argmax()]])
    return points


def reliability(readings: Array, counts: Array) -> tuple[Array, Array]:
    """Each mean's relative noise, and the weight from 0 to 1 that this leaves it."""
    size = np.abs(readings)
    present = size > 0
    size = np.where(present, size, DEFAULT_NOISE.floor)
    noise = DEFAULT_NOISE.deviation(size) / size / np.sqrt(np.maximum(counts, 1))
    return noise, present / (1 + (noise / _USELESS_NOISE) ** 4)


def prepare(views: Sequence[View], probe: Probe) -> Inputs:
    lengths = np.array([len(view.poses) for view in views])
    owner, starts = np.repeat(np.arange(len(views)), lengths), np.cumsum(lengths) - lengths
    poses = np.concatenate([view.poses for view in views])
    readings = np.concatenate([view.readings for view in views])
    noise, weight = reliability(readings, np.concatenate([view.counts for view in views]))
    readings = np.where(weight > 0, readings, 1)
    size, phase = np.abs(readings), np.angle(readings)

    total = np.add.reduceat(weight, starts) + 1e-30
    level = np.exp(np.add.reduceat(weight * np.log(size), starts) / total)
    direction = np.exp(1j * np.angle(np.add.reduceat(weight * readings / size, starts)))
    fit = bulk.fit(level * direction, probe, total)
    change = bulk.wrap(np.log(size) + 1j * phase - fit.log_readings[owner])
    slopes = np.stack([fit.slopes.real, fit.slopes.imag], axis=2)
    across = slopes.swapaxes(2, 3)
    inverse = np.linalg.solve(across @ slopes + 1e-3 * np.eye(2), across)[owner]
    apparent = inverse[..., 0] * change.real[..., None] + inverse[..., 1] * change.imag[..., None]
    apparent = np.clip(apparent, -3, 3) * weight[..., None]
    power = np.add.reduceat((apparent**2).sum(axis=(1, 2)), starts) / (2 * total.sum(axis=1))
    spread = np.sqrt(power + 0.03**2)
    # χ² of the half-space says whether there is anything but noise to image.
    freedom = np.maximum(2 * total.sum(axis=1) - 2, 1)
    chi2 = np.add.reduceat((weight * np.abs(change / noise) ** 2).sum(axis=1), starts) / freedom

    turns = poses[:, 2] / (360 / QUADRANTS)
    quadrant = np.rint(turns)
    tokens = np.column_stack(
        [
            (apparent / spread[owner, None, None]).reshape(len(poses), -1),
            (1 - weight) * 2,
            weight * np.log(noise / 0.01) / 2,
            2 * (turns - quadrant),
            np.cos(np.pi * (turns - quadrant)) - 0.6,
        ]
    )
    context = np.column_stack(
        [
            np.log(fit.mua / 0.006) * 2,
            np.log(fit.musp / 1.05) * 4,
            np.log(spread / 0.1) * 1.5,
            np.log(lengths / 100) * 0.7,
            np.full(len(views), np.log(probe.frequencies_mhz.max() / 125 + 0.2) * 3),
            np.log1p(chi2) / 2 - 2,
            2 - 2 * np.tanh((chi2 - 1) * np.sqrt(freedom / 2) / 8),
        ]
    )
    rows, shares = _bilinear(place(touch_points(probe), poses), owner, quadrant.astype(int))
    shape = (len(views), len(NODES_MM), len(NODES_MM), QUADRANTS)
    cells = int(np.prod(shape))
    # A stable sort of small integers is a radix sort.
    order = np.argsort(rows.astype(np.min_scalar_type(cells)), kind="stable")
    hits = np.bincount(rows, minlength=cells)
    arrays = (
        tokens,
        owner,
        *(np.stack([change.real, change.imag], axis=2), noise, weight),
        np.clip(context, -5, 5),
        np.column_stack([fit.mua, fit.musp]),
        spread,
        np.bincount(rows, shares, cells).reshape(shape),
        *(rows, shares, np.arange(0, len(rows), 4)),
        *(order // 4, shares[order], np.cumsum(hits) - hits),
    )
    return Inputs(*(torch.from_numpy(a.astype("f4") if a.dtype == float else a) for a in arrays))


def _bilinear(points: Array, owner: Array, quadrant: Array) -> tuple[Array, Array]:
    """For each point's four corners, the row of the map and its share."""
    side = len(NODES_MM)
    at = np.interp(points, NODES_MM, np.arange(side))
    low = np.minimum(at.astype(int), side - 2)
    u, v = np.moveaxis(at - low, 2, 0)
    corner = (owner[:, None] * side + low[..., 0]) * side + low[..., 1]
    rows = (corner * QUADRANTS + quadrant[:, None] % QUADRANTS)[..., None]
    shares = np.stack([(1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v], axis=-1)
    return (rows + QUADRANTS * np.array([0, 1, side, side + 1])).ravel(), shares.ravel()
