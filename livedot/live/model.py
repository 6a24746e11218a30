"""The live method: a trained network, run on the bounded state of one scan or of many."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import torch

from livedot.arrays import Array
from livedot.errors import ImageRefused
from livedot.live import doubts, evidence, tiles
from livedot.live import weights as weights_file
from livedot.live.coverage import coverage
from livedot.live.inputs import Inputs, prepare
from livedot.live.misfit import misfit
from livedot.live.state import LiveState, View
from livedot.methods import WEIGHTS_VARIABLES, Progress, no_progress
from livedot.physics import halfspace, paths
from livedot.probe import Probe
from livedot.scan import Scan
from livedot.volume import MAX_SPAN_MM, Volume

FREQUENCY_SCALES = (0.5, 2.0)
"""The inputs have the physics taken out, so weights serve this range about their own frequency."""
_NARROWING = 0.25
"""The network's errors have heavy tails, so its deviations are too wide for most voxels. Less this
share in covered tissue, 1.645 of them hold about 90% of the truth in held-out training scans."""

_Result = tuple[Array, float]
"""Of one window: [(mua, musp, mua_sd, musp_sd), x, y, z], and the misfit."""


@dataclass(frozen=True)
class _Plan:
    """What one scan's volume is made from."""

    probe: Probe
    axes: tuple[Array, Array]
    views: list[View]
    windows: list[list[tiles.Tile]]
    """For each view."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class LiveModel:
    def __init__(self, weights: weights_file.Weights, device: torch.device) -> None:
        self.probe = weights.probe
        self.device = device
        network = weights.network.to(device).requires_grad_(False)

        def forward(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            inputs = Inputs(*tensors)
            maps = network.maps(inputs)
            images = network.images(maps, inputs)
            explained = network.explainer(maps, inputs) if network.explainer else inputs.changes
            return torch.cat([images.value, images.deviation], dim=1), misfit(explained, inputs)

        self._forward: Callable[..., tuple[torch.Tensor, ...]] = forward
        self._explains = network.explainer is not None
        self._batch = 16 if device.type == "cpu" else 512
        self._info = {"method": "live", "weights": weights.sha256}

    @classmethod
    def load(cls, weights: str | Path | None = None) -> Self:
        """The given weights, or else those that LIVEDOT_WEIGHTS names, or else the shipped ones."""
        return cls(weights_file.read(_chosen(weights)), best_device())

    def warm_up(self) -> None:
        """Pay the first call's costs now, and take Python out of the network's many small steps."""
        poses = paths.survey(np.random.default_rng(0), 200)
        readings = halfspace.readings(np.full(200, 0.005), 1.0, self.probe)
        views = [View(800, poses, readings, np.ones(readings.shape))]
        # Tracing is deprecated for torch.compile, which needs a C++ compiler on the user's machine.
        with torch.inference_mode(), warnings.catch_warnings(action="ignore"):
            example = tuple(prepare(views, self.probe).to(self.device))
            self._forward = torch.jit.trace(self._forward, example, check_trace=False)
        self._run(views, self.probe)

    def images(self, states: Sequence[LiveState]) -> list[Volume | ImageRefused]:
        """Each scan's volume, or why it has none. Scans by one probe go through in one batch."""
        plans = [self._plan(state) for state in states]
        batches: dict[Probe, list[View]] = {}
        for plan in plans:
            if isinstance(plan, _Plan):
                batch = batches.setdefault(plan.probe, [])
                batch += [tile.view for some in plan.windows for tile in some]
        made = {probe: iter(self._run(views, probe)) for probe, views in batches.items()}
        return [self._volume(p, made[p.probe]) if isinstance(p, _Plan) else p for p in plans]

    def _plan(self, state: LiveState) -> _Plan | ImageRefused:
        try:
            probe = _served(state.probe, self.probe)
            views = state.views()
        except ImageRefused as refusal:
            return refusal
        axes = tiles.axes(views)
        windows = [tiles.split(view, *axes) for view in views]
        kept = [(view, found) for view, found in zip(views, windows, strict=True) if found]
        if not kept:
            return ImageRefused(f"the poses span more than {MAX_SPAN_MM:g} mm")
        return _Plan(probe, axes, [view for view, _ in kept], [found for _, found in kept])

    def _run(self, views: list[View], probe: Probe) -> list[_Result]:
        found: list[_Result] = []
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            for first in range(0, len(views), self._batch):
                batch = views[first : first + self._batch]
                inputs = prepare(batch, probe)
                images, misfits = self._forward(*inputs.to(self.device))
                sober = map(evidence.tempered, images.cpu().numpy(), _shares(batch, inputs, probe))
                found.extend(zip(sober, misfits.tolist(), strict=True))
        return found

    def _volume(self, plan: _Plan, made: Iterator[_Result]) -> Volume:
        shape = len(plan.axes[0]), len(plan.axes[1])
        images, misfits, warned = [], [], list[str | None]()
        for view, some in zip(plan.views, plan.windows, strict=True):
            parts, errors = zip(*(next(made) for _ in some), strict=True)
            images.append(tiles.blend(some, parts, shape))
            misfits.append(np.average(errors, weights=[len(tile.view.poses) for tile in some]))
            warned += _warnings(view, images[-1], misfits[-1])
        explained = {"misfit": round(float(max(misfits)), 1)} if self._explains else {}
        mua, musp, mua_sd, musp_sd = np.stack(images, axis=1)
        seen = np.stack([coverage(view, plan.probe, *plan.axes) for view in plan.views])
        kept = 1 - _NARROWING * seen
        return Volume(
            mua,
            musp,
            np.array([view.wavelength_nm for view in plan.views]),
            *plan.axes,
            mua_sd=mua_sd * kept,
            musp_sd=musp_sd * kept,
            coverage=seen,
            info={**self._info, **explained, **doubts.as_info(warned)},
        )


def reconstruct(scan: Scan, progress: Progress = no_progress) -> Volume:
    state = LiveState.of_checked(scan)
    path = _chosen(None)
    (image,) = _loaded(path, path.stat().st_mtime_ns).images([state])
    if isinstance(image, ImageRefused):
        raise image
    progress(1.0, "imaged")
    return image


def _shares(views: list[View], inputs: Inputs, probe: Probe) -> Iterator[float]:
    scaled, weight = inputs.changes.numpy() / inputs.noise.numpy()[..., None], inputs.weight.numpy()
    end = 0
    for view in views:
        rows = slice(end, end := end + len(view.poses))
        yield evidence.shown(scaled[rows], weight[rows], view.poses, probe)


def _warnings(view: View, image: Array, misfit: float) -> Iterator[str | None]:
    sample = np.sort(image[:2, ::4, ::4, ::2].reshape(2, -1))
    yield doubts.unfamiliar(sample[:, sample.shape[1] // 4], view.wavelength_nm)
    yield doubts.unexplained(misfit, view.wavelength_nm)


def _chosen(weights: str | Path | None) -> Path:
    return Path(weights or os.environ.get(WEIGHTS_VARIABLES["live"]) or weights_file.SHIPPED)


@lru_cache(maxsize=2)
def _loaded(path: Path, modified: int) -> LiveModel:
    return LiveModel.load(path)


@lru_cache(maxsize=64)
def _served(probe: Probe, trained: Probe) -> Probe:
    """The probe's optics, if they are the trained ones with the frequencies scaled within range."""
    optics, highest = probe.optics, trained.frequencies_mhz.max()
    scale = optics.frequencies_mhz.max() / highest if highest else 1.0
    if not (
        optics.refractive_index == trained.refractive_index
        and np.array_equal(optics.sources_mm, trained.sources_mm)
        and np.array_equal(optics.detectors_mm, trained.detectors_mm)
        and np.allclose(optics.frequencies_mhz, scale * trained.frequencies_mhz)
        and FREQUENCY_SCALES[0] <= scale <= FREQUENCY_SCALES[1]
    ):
        raise ImageRefused(
            "the live model was not trained for this probe: train one with "
            "`livedot train --probe FILE --out DIR`, or use the fem method"
        )
    return optics
