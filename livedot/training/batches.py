"""Drawing scans from the corpus: a fresh path, noise and symmetry each time."""

from dataclasses import dataclass

import numpy as np

from livedot.arrays import Array
from livedot.instrument.sample import MAX_CELLS
from livedot.live.state import View
from livedot.physics import halfspace
from livedot.physics.noise import DEFAULT_NOISE, Noise
from livedot.physics.uneven import Unevenness
from livedot.probe import Probe
from livedot.training.corpus import SOURCES, TURNS, Corpus
from livedot.volume import DEFAULT_X_MM, DEFAULT_Y_MM, DEFAULT_Z_MM

_EVEN = np.ones((2, len(DEFAULT_X_MM), len(DEFAULT_Y_MM), len(DEFAULT_Z_MM)), dtype=np.float32)
_TOKENS = [(1, 5), (6, 30), (30, 140), (140, SOURCES), (SOURCES, MAX_CELLS)]
_TOKEN_SHARES = [0.04, 0.04, 0.25, 0.58, 0.09]


@dataclass(frozen=True)
class Example:
    view: View
    background: Array
    """[property]"""
    contrast: Array
    """[property, x, y, z]: the anomalies alone, as factors."""
    drift: Array
    """[property, x, y, z]: the background's own variation, as factors."""

    @property
    def truth(self) -> Array:
        """[property, x, y, z]"""
        return self.background[:, None, None, None] * self.contrast * self.drift


def plain(corpus: Corpus, tissue: int, probe: Probe, tokens: int = 200) -> Example:
    """The tissue's own path with the default noise: the same scan at every call."""
    rng = np.random.default_rng(tissue)
    inside = np.flatnonzero(np.isfinite(corpus.ratios[tissue, :, 0, 0]))
    sources = rng.permutation(inside)[:tokens]
    poses, readings = _clean(corpus, tissue, probe, sources, np.zeros_like(sources))
    view = View(0, poses, DEFAULT_NOISE.add(readings, rng), np.ones(readings.shape))
    return Example(view, corpus.background[tissue], corpus.contrast[tissue], _EVEN)


def tidy(
    corpus: Corpus, tissue: int, probe: Probe, rng: np.random.Generator, tokens: int
) -> Example:
    """Up to so many random poses, with the default noise and no other fault."""
    sources, turns = _path_pool(rng)
    if corpus.swept[tissue] and rng.random() < 0.5:
        sources, turns = sources[:SOURCES], np.zeros(SOURCES, dtype=int)
    kept = np.flatnonzero(np.isfinite(corpus.ratios[tissue, sources, turns, 0]))[:tokens]
    poses, readings = _clean(corpus, tissue, probe, sources[kept], turns[kept])
    contrast = corpus.contrast[tissue]
    if rng.random() < 0.08:
        readings, contrast = readings / corpus.ratios[tissue, sources[kept], turns[kept]], _EVEN
    poses, contrast = _turned(poses, contrast, probe, rng)
    view = View(0, poses, DEFAULT_NOISE.add(readings, rng), np.ones(readings.shape))
    return Example(view, corpus.background[tissue], contrast, _EVEN)


def varied(corpus: Corpus, tissue: int, probe: Probe, rng: np.random.Generator) -> Example:
    """A scan as a user might make it."""
    sources, turns = _path(corpus, tissue, rng)
    poses, readings = _clean(corpus, tissue, probe, sources, turns)
    contrast = corpus.contrast[tissue]
    # Short scans are often uniform, so that a lesion is drawn on evidence and not by habit.
    if rng.random() < 0.035 + 0.6 / (1 + (len(poses) / 10) ** 2):
        readings, contrast = readings / corpus.ratios[tissue, sources, turns], _EVEN
    counts = np.ones(readings.shape)
    if rng.random() < 0.1:
        counts *= rng.geometric(rng.uniform(0.1, 0.8), (len(poses), 1))
    noise = DEFAULT_NOISE
    if rng.random() < 0.2:
        noise = Noise(noise.relative * 2 ** rng.uniform(-1, 1.5), noise.floor * 2 ** rng.normal())
        gain_error, pose_error = np.minimum(rng.uniform(0, 1.4, 2), 1) * [0.03, 1.0]
        readings = readings * _gains(rng, readings.shape[1], gain_error)
        poses[:, :2] += rng.normal(0, pose_error, (len(poses), 2))
    readings = readings + (noise.add(readings, rng) - readings) / np.sqrt(counts)
    if rng.random() < 0.1:
        missing = rng.random(readings.shape) < rng.random(readings.shape[1]) ** 3 * 1.1
        missing[missing.all(axis=1)] = False
        readings[missing], counts[missing] = np.nan, 0

    poses, contrast = _turned(poses, contrast, probe, rng)
    background, drift = corpus.background[tissue], _EVEN
    if rng.random() < (0.5 if corpus.irregular[tissue] else 0.1):
        size = rng.uniform(0.02, 0.14)
        uneven = Unevenness.random(rng, size, size * rng.uniform(0.3, 0.7))
        readings = readings * uneven.ratios(background[0], background[1], poses, probe)
        drift = 1 + uneven.voxels()
    return Example(View(0, poses, readings, counts), background, contrast, drift)


def is_own_mirror_image(probe: Probe) -> bool:
    """Whether every optode lies on the probe's x axis."""
    return not np.any([probe.sources_mm[:, 1], probe.detectors_mm[:, 1]])


def _turned(
    poses: Array, contrast: Array, probe: Probe, rng: np.random.Generator
) -> tuple[Array, Array]:
    """By any of the square's symmetries that the probe allows."""
    if is_own_mirror_image(probe) and rng.random() < 0.5:
        poses, contrast = poses * [1, -1, -1], contrast[:, :, ::-1]
    for _ in range(rng.integers(4)):
        poses = np.column_stack([-poses[:, 1], poses[:, 0], poses[:, 2] + 90])
        contrast = np.rot90(contrast, axes=(1, 2))
    return poses, contrast


def _clean(
    corpus: Corpus, tissue: int, probe: Probe, sources: Array, turns: Array
) -> tuple[Array, Array]:
    mua, musp = corpus.background[tissue]
    uniform = halfspace.readings(mua, musp, probe)
    poses = corpus.poses[tissue, sources, turns].astype(float)
    return poses, uniform * corpus.ratios[tissue, sources, turns]


def _gains(rng: np.random.Generator, channels: int, deviation: float) -> Array:
    """Calibration errors, with 1° of phase for each 3% of amplitude."""
    return np.exp(deviation * (rng.normal(size=channels) + 0.6j * rng.normal(size=channels)))


def _path_pool(rng: np.random.Generator) -> tuple[Array, Array]:
    """Every source in random order, twice over, at two of its random angles."""
    sources = np.r_[rng.permutation(SOURCES), rng.permutation(SOURCES)]
    first = rng.integers(TURNS - 1, size=SOURCES)[sources]
    return sources, (first + (np.arange(len(sources)) >= SOURCES)) % (TURNS - 1)


def _path(corpus: Corpus, tissue: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The source and the turn of each token."""
    sources, turns = _path_pool(rng)
    style = rng.random()
    if corpus.swept[tissue] and style < 0.75:
        sources, turns = sources[:SOURCES], np.zeros(SOURCES, dtype=int)
    elif style > 0.93:
        sources, turns = sources[:SOURCES], np.full(SOURCES, TURNS - 1)

    kept = np.isfinite(corpus.ratios[tissue, sources, turns, 0])
    if rng.random() < 0.12:
        # One region is scanned, and the rest of the field at most scouted.
        distance = np.hypot(*(corpus.poses[tissue, sources, turns, :2] - rng.uniform(-30, 30, 2)).T)
        near = distance <= np.quantile(distance[kept], rng.uniform(0.05, 0.7))
        kept &= near | (rng.random(len(kept)) < rng.uniform(-0.15, 0.25))
    low, high = _TOKENS[rng.choice(len(_TOKENS), p=_TOKEN_SHARES)]
    count = rng.integers(low, high + 1)
    return sources[kept][:count], turns[kept][:count]
