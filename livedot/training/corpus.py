"""Simulated tissues with many noise-free poses each, from which training draws its scans.

One source position serves every probe angle at no further solve, so each tissue holds a table of
poses [source, turn]. Turn 0 is a path of its own, the last turn has one angle throughout, and the
turns between are at random angles. A corpus on the fixed grid has turn 0 alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from livedot import parallel
from livedot.arrays import Array
from livedot.files.atomic import replacing
from livedot.physics import paths, slab
from livedot.physics.tissue import Tissue, irregular_tissue, random_tissue, strong_tissue
from livedot.probe import Probe, place
from livedot.volume import FIELD_MM

SHARD = 25
SOURCES = 224
TURNS = 5
_RETUNED_EVERY = 8
_SCALES = (0.5, 2.0, 0.7, 1.4)
"""One shard in `_RETUNED_EVERY` has the probe's frequencies multiplied by one of these."""
_KINDS = {random_tissue: 0.78, irregular_tissue: 0.19, strong_tissue: 0.03}
"""Uniform tissue needs no simulation, so it is made as scans are drawn."""


@dataclass(frozen=True)
class Corpus:
    """Every array is indexed by tissue first."""

    background: Array
    """[tissue, property]"""
    contrast: Array
    """[tissue, property, x, y, z]: voxel means over the background."""
    poses: Array
    """[tissue, source, turn, (x_mm, y_mm, angle_deg)]"""
    ratios: Array
    """[tissue, source, turn, channel]: readings over the background's, NaN outside the field."""
    swept: Array
    """[tissue]: whether turn 0 is a sweep."""
    irregular: Array
    """[tissue]: whether the anomalies are stretched and tilted."""
    scale: Array
    """[tissue]: what the probe's frequencies were multiplied by."""

    def __len__(self) -> int:
        return len(self.background)


def simulate(
    folder: Path, probe: Probe, tissues: int, seed: int, on_grid: bool, jobs: int | None = None
) -> Iterator[int]:
    """Make the shards that `folder` lacks. Yields how many tissues it holds, as that grows."""
    shards = range(-(-tissues // SHARD))
    missing = [shard for shard in shards if not _path(folder, shard).exists()]
    held = len(shards) - len(missing)
    yield held * SHARD
    made = parallel.each(partial(_write_shard, folder, probe, seed, on_grid), missing, jobs)
    for count, _ in enumerate(made, held + 1):
        yield count * SHARD


def load(folder: Path, tissues: int) -> Corpus:
    parts: dict[str, list[Array]] = {item.name: [] for item in fields(Corpus)}
    for shard in range(-(-tissues // SHARD)):
        with np.load(_path(folder, shard)) as file:
            for name, arrays in parts.items():
                arrays.append(file[name])
    return Corpus(**{name: np.concatenate(arrays) for name, arrays in parts.items()})


def _path(folder: Path, shard: int) -> Path:
    return folder / f"{shard:05d}.npz"


def _write_shard(folder: Path, probe: Probe, seed: int, on_grid: bool, shard: int) -> None:
    rng = np.random.default_rng([seed, shard])
    turn, place_in_turn = divmod(shard + 1, _RETUNED_EVERY)
    scale = 1.0 if place_in_turn or on_grid else _SCALES[turn % len(_SCALES)]
    draw = _on_grid if on_grid else _by_hand
    rows = [_row(*draw(rng, probe), probe, scale) for _ in range(SHARD)]
    columns = zip(fields(Corpus), zip(*rows, strict=True), strict=True)
    arrays = {item.name: np.stack(column) for item, column in columns}
    with replacing(_path(folder, shard)) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _row(
    tissue: Tissue, poses: Array, swept: bool, irregular: bool, probe: Probe, scale: float
) -> tuple[Array, ...]:
    inside = np.abs(poses[..., :2]).max(axis=-1) <= FIELD_MM
    ratios = np.full((*inside.shape, len(probe.channels)), np.nan, dtype=np.complex64)
    ratios[inside] = slab.ratios(tissue, poses[inside], probe.retuned(scale))
    background = np.array([tissue.mua, tissue.musp], dtype=np.float32)
    contrast = tissue.voxels() / background[:, None, None, None]
    labels = map(np.array, (swept, irregular, scale))
    return background, contrast.astype(np.float16), poses.astype("f4"), ratios, *labels


def _on_grid(rng: np.random.Generator, probe: Probe) -> tuple[Tissue, Array, bool, bool]:
    return random_tissue(rng, int(rng.integers(6))), paths.grid()[:, None], False, False


def _by_hand(rng: np.random.Generator, probe: Probe) -> tuple[Tissue, Array, bool, bool]:
    kind = rng.choice(len(_KINDS), p=list(_KINDS.values()))
    draw = list(_KINDS)[kind]
    tissue = draw(rng)
    half_width = paths.SCAN_MM if rng.random() < 0.75 else FIELD_MM
    swept = rng.random() < 0.22
    if swept:
        path = paths.sweep(rng, SOURCES, half_width_mm=half_width - 1)
        turn = np.radians(90 * rng.integers(4) + rng.uniform(0, 90) * (rng.random() < 0.3))
        path[:, :2] = path[:, :2] @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    else:
        path = paths.survey(rng, SOURCES, half_width)
    return tissue, _turn_about_source(rng, path, probe, half_width), swept, draw is irregular_tissue


def _turn_about_source(
    rng: np.random.Generator, path: Array, probe: Probe, half_width_mm: float
) -> Array:
    """[source, turn, pose]: the path's poses, turned about the probe's first source."""
    source = probe.sources_mm[:1]

    def turned(angles: Array) -> Array:
        at_origin = np.column_stack([np.zeros((len(path), 2)), angles])
        centres = (place(source, path) - place(source, at_origin))[:, 0]
        return np.column_stack([centres, angles])

    turns = [path]
    for _ in range(TURNS - 2):
        poses = path
        for _ in range(16):
            trial = turned(rng.uniform(0, 360, len(path)))
            inside = np.abs(trial[:, :2]).max(axis=1, keepdims=True) <= half_width_mm
            poses = np.where(inside, trial, poses)
        turns.append(poses)
    turns.append(turned(rng.normal(rng.uniform(0, 360), 4, len(path))))
    return np.stack(turns, axis=1)
