"""A training run that can be stopped at any moment and resumed to the same result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from livedot.errors import InputError
from livedot.evaluation import metrics
from livedot.files.atomic import replacing
from livedot.files.claim import claim
from livedot.live import weights
from livedot.live.model import best_device
from livedot.probe import DEFAULT_PROBE, Probe
from livedot.training import corpus
from livedot.training.course import Course
from livedot.training.live import LiveCourse, sizes_for
from livedot.training.published import FduNetCourse, TransformerCourse
from livedot.training.team import Team, joined
from livedot.volume import PROPERTIES

COURSES: dict[str, type[Course]] = {
    "live": LiveCourse,
    "transformer": TransformerCourse,
    "fdu-net": FduNetCourse,
}
MAX_TEAM = 32
RATE = 0.012
WARM_UP_STEPS = 60
DECAYING_SHARE = 0.8
CHECKPOINT_S = 120
MAX_READINGS = 500_000_000


@dataclass(frozen=True)
class Recipe:
    tissues: int
    steps: int
    seed: int = 0
    method: str = "live"
    start: Path | None = None
    """Live weights to go on from."""

    @property
    def weights_name(self) -> str:
        return f"{self.method}.safetensors"


@dataclass(frozen=True)
class Report:
    """Where a run stands."""

    stage: str
    done: int
    total: int
    note: str = ""


def train(
    folder: Path, recipe: Recipe, probe: Probe = DEFAULT_PROBE, jobs: int | None = None
) -> Iterator[Report]:
    """Simulate a corpus in `folder`, fit a network to it, and write its weights there.

    Under torchrun the processes share each batch, and the first alone writes and reports.
    """
    if recipe.tissues < 2 or recipe.steps < 1:
        raise InputError("training needs at least 2 tissues and 1 step")
    if recipe.method not in COURSES:
        raise InputError(f"{recipe.method!r} cannot be trained: choose from {', '.join(COURSES)}")
    probe = probe.optics
    start = _start(recipe, probe)
    made = asdict(recipe) | {"start": start and start.sha256}
    readings = recipe.tissues * corpus.SOURCES * corpus.TURNS * len(probe.channels)
    if readings > MAX_READINGS:
        most = recipe.tissues * MAX_READINGS // readings
        raise InputError(f"the corpus would not fit in memory: use at most {most:,} tissues")
    with joined() as team:
        if team.size > MAX_TEAM:
            raise InputError(f"at most {MAX_TEAM} processes can share a batch")
        if team.leads:
            made_for = {"probe": probe.model_dump(mode="json"), "format": weights.FORMAT}
            claim(folder / "recipe.json", made | made_for)
            drawn = recipe.tissues, recipe.seed, COURSES[recipe.method].on_grid
            for held in corpus.simulate(folder / "corpus", probe, *drawn, jobs):
                yield Report("simulating", min(held, recipe.tissues), recipe.tissues)
        team.meet()
        torch.manual_seed(recipe.seed)
        given = corpus.load(folder / "corpus", recipe.tissues), probe, best_device()
        course = LiveCourse(*given, start.network) if start else COURSES[recipe.method](*given)
        yield from _fit(folder, recipe, made, course, team)


def _start(recipe: Recipe, probe: Probe) -> weights.Weights | None:
    if recipe.start is None:
        return None
    if recipe.method != "live":
        raise InputError("only the live model can start from earlier weights")
    start, wanted = weights.read(recipe.start), sizes_for(probe)
    sizes = start.network.sizes
    if (sizes.features, sizes.points) != (
        wanted.features,
        wanted.points,
    ):
        raise InputError(
            f"{recipe.start} is for a probe with another number of channels or another layout: "
            "train from nothing"
        )
    return start


def _fit(
    folder: Path, recipe: Recipe, made: dict[str, Any], course: Course, team: Team
) -> Iterator[Report]:
    checkpoint = folder / "checkpoint.safetensors"
    first = _resume(checkpoint, course) if checkpoint.exists() else 0
    ends = np.rint(np.cumsum([stage.share for stage in course.stages]) * recipe.steps).astype(int)

    saved_at, note = time.monotonic(), ""
    for stage, (start, end) in zip(course.stages, pairwise([0, *ends.tolist()]), strict=True):
        own = slice(team.rank, None, team.size)
        share = len(range(stage.batch)[own]) / stage.batch
        for step in range(max(first, start), end):
            with _without_denormals():
                (stage.loss(np.random.default_rng([recipe.seed, step, 1]), own) * share).backward()
                team.add_gradients(course.network)
                stage.optimiser.step(stage.pace * _rate(step - start, end - start))
            if not team.leads:
                continue
            if step + 1 == end or time.monotonic() - saved_at > CHECKPOINT_S:
                _save(checkpoint, course, step + 1)
                note = _validate(course)
                made |= {"steps_done": step + 1, "held_out": note}
                course.write(folder / recipe.weights_name, made)
                if step + 1 == end < recipe.steps:
                    course.write(folder / f"after-{stage.name}.safetensors", made)
                saved_at = time.monotonic()
            yield Report(stage.name, step + 1, recipe.steps, note)


def _rate(step: int, steps: int) -> float:
    """Longer stages take smaller steps."""
    peak = RATE * min(700 / steps, 1) ** 0.25
    return peak * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / steps) / DECAYING_SHARE)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """They are slow, but the setting holds for the whole thread, so the caller must not keep it."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@torch.no_grad()
def _validate(course: Course) -> str:
    found, true = course.held_out()
    parts = []
    for i, name in enumerate(PROPERTIES):
        pairs = zip(found[:, i], true[:, i], strict=True)
        if scores := [metrics.score(a, b) for a, b in pairs if metrics.has_anomaly(b)]:
            factor, unit = metrics.RMSE_UNITS[name]
            rmse, dice = np.mean([(factor * s.rmse, s.dice) for s in scores], axis=0)
            parts.append(f"{name} Dice {dice:.3f}, RMSE {rmse:.2f} {unit}")
    return "; ".join(parts)


def _state(course: Course) -> dict[str, Tensor]:
    state = {f"network.{name}": value for name, value in course.network.state_dict().items()}
    for i, stage in enumerate(course.stages):
        state |= {f"stage.{i}.{name}": value for name, value in stage.optimiser.state().items()}
    return state


def _save(path: Path, course: Course, step: int) -> None:
    state = _state(course) | {"run.step": torch.tensor(step)}
    with replacing(path) as file:
        file.write(safetensors.torch.save({k: v.cpu().contiguous() for k, v in state.items()}))


def _resume(path: Path, course: Course) -> int:
    saved = safetensors.torch.load_file(path)
    for name, tensor in _state(course).items():
        tensor.copy_(saved[name])
    return int(saved["run.step"])
