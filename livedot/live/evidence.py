"""Holding back contrast where the readings show nothing but noise.

Nearly every training tissue has a lesion, so the network reads a faint, deep one into the noise of
a few uniform tissues in a hundred.
"""

import numpy as np

from livedot.arrays import Array
from livedot.probe import Probe, place

_DEVIATIONS = 2.5, 5.0
"""From no evidence to enough, in standard deviations of what noise alone gives."""
_LEAST_SHOWN = 0.25
_REACH_MM = 8.0
_NODES_MM = np.arange(-55, 56, 5, dtype=np.float32)


def shown(scaled: Array, weight: Array, poses: Array, probe: Probe) -> float:
    """The share of an image's contrast that the readings support.

    `scaled` is [token, channel, 2]: their changes from uniform tissue, over the default noise.
    """
    freedom = max(2 * weight.sum() - 2, 1)
    size = ((weight[..., None] * scaled**2).sum() - freedom) / np.sqrt(2 * freedom)
    if size < _DEVIATIONS[1]:
        # A quiet instrument can see a lesion that is smaller than the default noise.
        size = max(size, _coherence(scaled * weight[..., None], poses, probe))
    return float(np.interp(size, _DEVIATIONS, [_LEAST_SHOWN, 1]))


def tempered(image: Array, share: float) -> Array:
    """[(mua, musp, mua_sd, musp_sd), x, y, z], with the rest of its contrast moved to its doubt."""
    if share == 1:
        return image
    values, deviations = image[:2], image[2:]
    held_back = (1 - share) * (values - np.median(values, axis=(1, 2, 3), keepdims=True))
    return np.concatenate([values - held_back, np.hypot(deviations, held_back)])


def _coherence(scaled: Array, poses: Array, probe: Probe) -> float:
    """The sum of products of neighbouring readings, over its deviation if they were unrelated."""
    middles = place((probe.sources_mm + probe.detectors_mm) / 2, poses).T.astype(np.float32)
    # Overlapping bumps on a lattice weigh each pair by a Gaussian of its distance, in linear time.
    offsets = (middles[..., None] - _NODES_MM) / _REACH_MM
    bumps, values = np.exp(-np.minimum(offsets**2, 20)), scaled.T.astype(np.float32)

    def pairs(power: int) -> float:
        along = bumps**power
        x, y = along / np.sqrt(np.einsum("...n,...n", along, along))[..., None]
        gathered = (x * values[..., None] ** power).swapaxes(2, 3) @ y
        return float((gathered**2).sum() - (values ** (2 * power)).sum())

    return pairs(1) / float(np.sqrt(2 * abs(pairs(2)) + 1e-2))
