"""The methods `transformer` and `fdu-net`."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from livedot.arrays import Array
from livedot.errors import ImageRefused
from livedot.live import doubts
from livedot.live.coverage import coverage
from livedot.live.model import best_device
from livedot.live.state import View
from livedot.methods import Progress, no_progress
from livedot.physics import bulk, paths
from livedot.probe import Probe
from livedot.published import transformer as first_paper
from livedot.published import weights
from livedot.published.grid import readings_on_grid
from livedot.published.parts import measurements
from livedot.scan import Scan
from livedot.volume import DEFAULT_X_MM, DEFAULT_Y_MM, FIELD_MM, VOXEL_MM, Volume, axis_under

Reader = Callable[[Array, Array, Probe], tuple[View, tuple[Tensor, ...]]]
"""From one wavelength's centred poses and readings: what is read, and the network's arguments."""


def transformer(scan: Scan, progress: Progress = no_progress) -> Volume:
    """For any path that one default volume covers."""
    low, high = scan.poses[:, :2].min(axis=0), scan.poses[:, :2].max(axis=0)
    if (high - low).max() > 2 * FIELD_MM:
        raise ImageRefused(
            f"the transformer images poses that span at most {2 * FIELD_MM:g} mm, and these span "
            f"{(high - low).max():.0f}: use the live method"
        )
    centre = np.array([axis_under(a, b).mean() for a, b in zip(low, high, strict=True)])
    return _image("transformer", scan, centre, _sequence, progress)


def fdu_net(scan: Scan, progress: Progress = no_progress) -> Volume:
    """For the poses of `paths.grid`, in any order."""
    middle = (scan.poses[:, :2].min(axis=0) + scan.poses[:, :2].max(axis=0)) / 2
    return _image("fdu-net", scan, VOXEL_MM * np.rint(middle / VOXEL_MM), _grid, progress)


def _sequence(poses: Array, readings: Array, probe: Probe) -> tuple[View, tuple[Tensor, ...]]:
    whole = np.flatnonzero(np.isfinite(readings).all(axis=1))
    if not len(whole):
        raise ImageRefused(
            "the transformer needs tokens with a usable reading in every channel, and there are "
            "none: use the live method"
        )
    # A seeded draw keeps no rhythm with a sweep, and the sort makes it blind to the tokens' order.
    whole = whole[np.lexsort(poses[whole].T)]
    kept = np.random.default_rng(0).permutation(whole)[: first_paper.MAX_TOKENS]
    tokens = first_paper.tokens(poses[kept], readings[kept], probe)
    present = torch.ones(len(kept), dtype=torch.bool)
    return View(0, poses[kept], readings[kept], np.ones(readings[kept].shape)), (tokens, present)


def _grid(poses: Array, readings: Array, probe: Probe) -> tuple[View, tuple[Tensor, ...]]:
    ordered = readings_on_grid(poses, readings)
    return View(0, paths.grid(), ordered, np.ones(ordered.shape)), (measurements(ordered, probe),)


def _image(method: str, scan: Scan, centre: Array, read: Reader, progress: Progress) -> Volume:
    trained, probe = weights.chosen(method), scan.probe.optics
    if probe != trained.probe:
        raise ImageRefused(
            f"{method} was not trained for this probe and frequency: train it with "
            f"`livedot train --method {method} --probe FILE --out DIR`, or use another method"
        )
    poses, readings = scan.poses - [*centre, 0], scan.readings
    images, seen, warnings = [], [], []
    for wavelength in scan.wavelengths_nm:
        rows = scan.wavelength_nm == wavelength
        view, arguments = read(poses[rows], readings[rows], probe)
        with torch.inference_mode():
            image = trained.network(*(tensor[None].to(best_device()) for tensor in arguments))
        images.append(image[0].cpu().numpy())
        seen.append(coverage(view, probe, DEFAULT_X_MM, DEFAULT_Y_MM))
        # These networks pull an unfamiliar background toward a familiar one, so ask the readings.
        fit = bulk.fit(view.readings, probe)
        warnings.append(doubts.unfamiliar(np.median([fit.mua, fit.musp], axis=1), wavelength))
    progress(1.0, "imaged")
    mua, musp = np.stack(images, axis=1)
    return Volume(
        mua,
        musp,
        scan.wavelengths_nm,
        DEFAULT_X_MM + centre[0],
        DEFAULT_Y_MM + centre[1],
        coverage=np.stack(seen),
        info={"weights": trained.sha256} | doubts.as_info(warnings),
    )
