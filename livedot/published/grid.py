"""Recognising the one path that FDU-net reads."""

import numpy as np

from livedot.arrays import Array
from livedot.errors import ImageRefused
from livedot.physics import paths
from livedot.physics.paths import GRID_SIDE, GRID_STEP_MM

_TOLERANCE_MM = 0.5
_TOLERANCE_DEG = 2.0
_MOST_MISSING = 0.1


def readings_on_grid(poses: Array, readings: Array) -> Array:
    """[pose, channel] in the order of `paths.grid`, for poses in any order about the origin.

    Readings at one pose are averaged. One that is missing takes the mean of its nearest.
    """
    grid = paths.grid()[:, :2]
    steps = np.rint((poses[:, :2] - grid[0]) / GRID_STEP_MM).clip(0, GRID_SIDE - 1).astype(int)
    node = steps[:, 1] * GRID_SIDE + steps[:, 0]
    astray = np.abs(poses[:, :2] - grid[node]).max(axis=1) > _TOLERANCE_MM
    astray |= np.abs((poses[:, 2] + 180) % 360 - 180) > _TOLERANCE_DEG
    if astray.any():
        raise _refusal(f"{astray.sum()} of {len(poses)} poses are off that grid")

    present = np.isfinite(readings)
    sums, counts = np.zeros((2, len(grid), readings.shape[1]), dtype=complex)
    np.add.at(sums, node, np.where(present, readings, 0))
    np.add.at(counts, node, present)
    missing = counts == 0
    if missing.mean(axis=0).max() > _MOST_MISSING:
        channel = missing.sum(axis=0).argmax()
        raise _refusal(
            f"channel {channel + 1} has no usable reading at {missing[:, channel].sum()} of them"
        )
    means = sums / np.where(missing, 1, counts)
    for at, channel in np.argwhere(missing):
        distance = np.where(missing[:, channel], np.inf, np.abs(grid - grid[at]).sum(axis=1))
        means[at, channel] = means[distance == distance.min(), channel].mean()
    return means


def _refusal(cause: str) -> ImageRefused:
    return ImageRefused(
        f"fdu-net reads only a grid of {GRID_SIDE} × {GRID_SIDE} poses {GRID_STEP_MM:g} mm apart, "
        f"at angle 0 and centred on even millimetres, and {cause}: use the live method"
    )
