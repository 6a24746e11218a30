"""What a network must say about itself for a run to train it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from livedot.arrays import Array
from livedot.probe import Probe
from livedot.training.corpus import Corpus
from livedot.training.optimiser import Optimiser


@dataclass(frozen=True)
class Stage:
    name: str
    share: float
    """Of the run's steps."""
    batch: int
    optimiser: Optimiser
    loss: Callable[[np.random.Generator, slice], Tensor]
    """Draws a whole batch, and gives the mean loss on that part of it."""
    pace: float = 1.0
    """A factor on the learning rate."""


class Course(Protocol):
    on_grid: bool
    """Whether its corpus is scanned on the fixed grid."""
    network: nn.Module
    stages: Sequence[Stage]

    def __init__(self, data: Corpus, probe: Probe, device: torch.device) -> None: ...

    def held_out(self) -> tuple[Array, Array]:
        """The images and the truths of tissues that no stage sees: [tissue, property, x, y, z]."""

    def write(self, path: Path, recipe: dict[str, Any]) -> None: ...


def held_out_count(tissues: int) -> int:
    return min(175, max(tissues // 20, 1))


def quick_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
