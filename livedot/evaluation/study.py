"""Scoring methods on the same scans."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from livedot.arrays import Array
from livedot.errors import ImageRefused, InputError
from livedot.evaluation import cases, metrics
from livedot.files.scan_table import read_scan
from livedot.methods import reconstruct
from livedot.probe import Probe
from livedot.volume import DEFAULT_X_MM, DEFAULT_Y_MM, DEFAULT_Z_MM, PROPERTIES, Volume


@dataclass(frozen=True)
class Result:
    """One property of one image. A figure that does not apply is None."""

    scan: str
    method: str
    first_tokens: int | None
    """None for the whole scan."""
    tokens: int
    name: str
    seconds: float
    rmse: float
    """In the paper's unit."""
    dice: float | None = None
    contrast_ratio: float | None = None
    depth_mm: float | None = None
    """Of the true anomaly's centre or, with `crosstalk`, of the other property's."""
    uniform_error: float | None = None
    """RMSE over the true value, where neither property has an anomaly."""
    crosstalk: float | None = None
    """Where only the other property has an anomaly: the contrast found there, over the other's."""


def run(
    files: Sequence[tuple[Path, Path]],
    methods: Sequence[str],
    first_tokens: Sequence[int] = (),
    probe: Probe | None = None,
) -> Iterator[list[Result]]:
    """For each scan, the results of the whole scan and of its first tokens.

    A method that needs the whole path, as `fdu-net` does, has none for the first tokens.
    """
    for scan_path, truth_path in files:
        scan, truth = read_scan(scan_path, probe), cases.read_truth(truth_path)
        if len(scan.wavelengths_nm) > 1:
            raise InputError(f"{scan_path} has several wavelengths, and its truth has one")
        results = []
        for method in methods:
            for first in (None, *(count for count in first_tokens if count < len(scan))):
                part, start = scan[:first], time.perf_counter()
                try:
                    volume = reconstruct(part, method)
                except ImageRefused as refusal:
                    if first:
                        continue
                    raise ImageRefused(f"{scan_path}: {refusal}") from None
                seconds, found = time.perf_counter() - start, _on_default(volume, scan_path)
                about = (scan_path.stem, method, first, len(part))
                results += [
                    Result(
                        *about, name, seconds, **_figures(found[i], truth[i], truth[1 - i], name)
                    )
                    for i, name in enumerate(PROPERTIES)
                ]
        yield results


def mean_and_sd(results: Sequence[Result], figure: str) -> tuple[float, float, int]:
    """Over the results that have the figure, with their number."""
    values = [value for result in results if (value := getattr(result, figure)) is not None]
    if not values:
        return np.nan, np.nan, 0
    return float(np.mean(values)), float(np.std(values)), len(values)


def select(results: Sequence[Result], method: str, name: str, first: int | None) -> list[Result]:
    return [r for r in results if (r.method, r.name, r.first_tokens) == (method, name, first)]


def _on_default(volume: Volume, path: Path) -> Array:
    axes = zip(
        (volume.x_mm, volume.y_mm, volume.z_mm),
        (DEFAULT_X_MM, DEFAULT_Y_MM, DEFAULT_Z_MM),
        strict=True,
    )
    shared = [np.isin(found, wanted) for found, wanted in axes]
    images = np.stack([image[0][np.ix_(*shared)] for image in (volume.mua, volume.musp)])
    if images.shape[1:] != (len(DEFAULT_X_MM), len(DEFAULT_Y_MM), len(DEFAULT_Z_MM)):
        raise InputError(f"{path}: the image does not cover the default volume, as the truth does")
    return images.astype(float)


def _figures(found: Array, true: Array, other: Array, name: str) -> dict[str, Any]:
    score = metrics.score(found, true)
    figures = {"rmse": score.rmse * metrics.RMSE_UNITS[name][0]}
    if metrics.has_anomaly(true):
        return figures | {
            "dice": score.dice,
            "contrast_ratio": score.contrast_ratio,
            "depth_mm": _depth(true),
        }
    if metrics.has_anomaly(other):
        crosstalk = metrics.crosstalk(found, true, other)
        return figures | {"crosstalk": crosstalk, "depth_mm": _depth(other)}
    return figures | {"uniform_error": score.rmse / float(true.mean())}


def _depth(true: Array) -> float:
    return float(np.average(DEFAULT_Z_MM, weights=metrics.anomaly(true).sum(axis=(0, 1))))
