"""A background that varies smoothly, and its first-order effect on the readings.

    Δlog Φ = −∫ (δmua·Φs·Φd + δD·∇Φs·∇Φd) dV / Φs(detector)

Φs and Φd are the uniform fields of a channel's source and detector. The variation is smooth, so the
integral becomes a weighted sum over a few points in the probe's frame.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from livedot.arrays import Array
from livedot.physics.diffusion import diffusion_coefficient, source_depth
from livedot.physics.lattice import Lattice
from livedot.physics.tissue import Tissue
from livedot.probe import Probe, place
from livedot.volume import DEFAULT_X_MM, DEFAULT_Y_MM, DEFAULT_Z_MM

_WAVES = 8
_WAVELENGTHS_MM = (35.0, 160.0)
_MARGIN_MM = 18.0
_GAP_MM = 9.0
_DEPTHS_MM = np.array([0.0, 6.0, 13.0, 22.0, 33.0])
_LATTICE = Lattice(2.0)
_STEP = 0.2
"""Backgrounds within this step in log(mua), and half of it in log(musp), share their weights."""


@dataclass(frozen=True)
class Unevenness:
    """Each property's relative change, as a sum of plane waves."""

    wavenumbers: Array
    """[property, wave, xyz], in radians a mm."""
    amplitudes: Array
    """[property, wave], complex."""

    @classmethod
    def random(cls, rng: np.random.Generator, mua_sd: float, musp_sd: float) -> Self:
        directions = rng.normal(size=(2, _WAVES, 3))
        shortest, longest = np.log(_WAVELENGTHS_MM)
        lengths = np.exp(rng.uniform(shortest, longest, (2, _WAVES, 1)))
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        phases = np.exp(2j * np.pi * rng.random((2, _WAVES)))
        sizes = np.array([[mua_sd], [musp_sd]]) * np.sqrt(2 / _WAVES)
        return cls(2 * np.pi * directions / lengths, sizes * phases)

    def at(self, xy_mm: Array, z_mm: Array) -> Array:
        """[property, point, z], below the points [point, xy]."""
        across = (xy_mm @ self.wavenumbers[..., :2].swapaxes(1, 2)).astype(np.float32)
        down = self.amplitudes[..., None] * np.exp(1j * self.wavenumbers[..., 2:] * z_mm)
        down = down.astype(np.complex64)
        return np.cos(across) @ down.real.copy() - np.sin(across) @ down.imag.copy()

    def voxels(self) -> Array:
        """[property, x, y, z] on the default volume."""
        xy = np.stack(np.meshgrid(DEFAULT_X_MM, DEFAULT_Y_MM, indexing="ij"), axis=-1)
        return self.at(xy.reshape(-1, 2), DEFAULT_Z_MM).reshape(2, *xy.shape[:2], -1)

    def ratios(self, mua: float, musp: float, poses: Array, probe: Probe) -> Array:
        """Each reading over that of the even background: [pose, channel]."""
        points, weights = _weights(
            round(np.log(mua) / _STEP), round(2 * np.log(musp) / _STEP), probe
        )
        change = self.at(place(points, poses).reshape(-1, 2), _DEPTHS_MM)
        return np.exp((change.reshape(2, len(poses), -1) @ weights).sum(axis=0))


@lru_cache(maxsize=2048)
def _weights(mua_step: int, musp_step: int, probe: Probe) -> tuple[Array, Array]:
    """The points [point, xy], and their weights [property, (point, depth), channel]."""
    tissue = Tissue(np.exp(mua_step * _STEP), np.exp(musp_step * _STEP / 2))
    step, optodes = _LATTICE.step_mm, np.vstack([probe.sources_mm, probe.detectors_mm])
    low, high = optodes.min(axis=0) - _MARGIN_MM, optodes.max(axis=0) + _MARGIN_MM
    lines = [
        np.arange(a - _MARGIN_MM, b + _MARGIN_MM, step) for a, b in zip(low, high, strict=True)
    ]
    lines.append(_LATTICE.depths_mm[_LATTICE.depths_mm < 45])
    knots = [
        np.linspace(a, b, round((b - a) / _GAP_MM) + 1) for a, b in zip(low, high, strict=True)
    ]
    knots.append(_DEPTHS_MM)
    layers, reach = len(lines[2]), max(len(lines[0]), len(lines[1])) + 1
    level = np.interp(source_depth(tissue.mua, tissue.musp), lines[2], np.arange(layers))
    source_layers = np.maximum(1 - np.abs(np.arange(layers) - level), 0)

    def field(table: Array, optode: Array, xs: Array, ys: Array) -> Array:
        shares = (
            np.maximum(1 - np.abs(np.abs(line - at)[:, None] / step - np.arange(reach + 1)), 0)
            for line, at in zip((xs, ys), optode, strict=True)
        )
        return np.einsum("xi,yj,ijz->xyz", *shares, table, optimize=True)

    def gather(density: Array, edges: int | None = None) -> Array:
        """Integrate a density on the nodes, or on the edges along one axis, onto the knots."""
        matrices = []
        for axis, (line, knot) in enumerate(zip(lines, knots, strict=True)):
            middles = (line[1:] + line[:-1]) / 2
            at, lengths = line, np.diff(np.r_[line[0], middles, line[-1]])
            if axis == edges:
                at, lengths = middles, 1 / np.diff(line)
            spline = CubicSpline(knot, np.eye(len(knot)))(np.clip(at, knot[0], knot[-1]))
            matrices.append(spline * lengths[:, None])
        return np.einsum("xyz,xi,yj,zk->ijk", density, *matrices, optimize=True).ravel()

    d = diffusion_coefficient(tissue.mua, tissue.musp)
    greens = {
        frequency: _LATTICE.green(tissue, frequency, probe.refractive_index, reach, layers)
        for frequency in set(probe.frequencies_mhz.tolist())
    }
    weights = []
    for source, detector, frequency in zip(
        probe.sources_mm, probe.detectors_mm, probe.frequencies_mhz, strict=True
    ):
        from_source = greens[frequency] @ source_layers
        a = field(from_source, source, *lines[:2])
        b = field(greens[frequency][..., 0], detector, *lines[:2])
        direct = field(from_source, source, detector[:1], detector[1:])[0, 0, 0]
        by_d = 3 * d**2 * sum(gather(np.diff(a, axis=i) * np.diff(b, axis=i), i) for i in range(3))
        weights.append(np.stack([tissue.mua * (by_d - gather(a * b)), tissue.musp * by_d]) / direct)
    points = np.stack(np.meshgrid(*knots[:2], indexing="ij"), axis=-1).reshape(-1, 2)
    return points, np.stack(weights, axis=-1).astype(np.complex64)
