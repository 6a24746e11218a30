"""Ways of moving a probe. Each gives poses as [pose, (x_mm, y_mm, angle_deg)]."""

import numpy as np

from livedot.arrays import Array

SCAN_MM = 25.0
GRID_SIDE = 12
GRID_STEP_MM = 4.0


def survey(rng: np.random.Generator, count: int, half_width_mm: float = SCAN_MM) -> Array:
    """Anywhere in a square about the origin, at any angle."""
    reach = half_width_mm
    return rng.uniform([-reach, -reach, 0], [reach, reach, 360], (count, 3))


def grid() -> Array:
    """A square of rows along x about the origin, at angle 0."""
    line = GRID_STEP_MM * (np.arange(GRID_SIDE) - (GRID_SIDE - 1) / 2)
    x, y = (axis.ravel() for axis in np.meshgrid(line, line))
    return np.column_stack([x, y, np.zeros_like(x)])


def sweep(
    rng: np.random.Generator,
    count: int,
    lines: int | None = None,
    half_width_mm: float = SCAN_MM - 1,
) -> Array:
    """Back and forth along x while advancing along y, by a hand that wavers about one angle."""
    lines = int(rng.integers(6, 13)) if lines is None else lines
    t = np.linspace(0, 1, count)
    x = np.abs((t * lines + 1) % 2 - 1) * 2 - 1
    knots = np.linspace(0, 1, 3 * lines)
    waver = [np.interp(t, knots, rng.normal(0, sd, len(knots))) for sd in (0.4, 0.6, 4)]
    path = [half_width_mm * x, half_width_mm * (2 * t - 1), np.full(count, rng.uniform(0, 360))]
    return (np.array(path) + waver).T
