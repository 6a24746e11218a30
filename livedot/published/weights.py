"""The two networks' weights, with the probe that they serve and how they were made."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from livedot.live import tensor_file
from livedot.live.model import best_device
from livedot.methods import WEIGHTS_VARIABLES
from livedot.probe import Probe
from livedot.published.fdu_net import FduNet
from livedot.published.transformer import Transformer

_NETWORKS = {"transformer": Transformer, "fdu-net": FduNet}


@dataclass(frozen=True)
class Weights:
    network: nn.Module
    probe: Probe
    sha256: str


def write(
    path: Path, method: str, state: Mapping[str, Tensor], probe: Probe, recipe: dict[str, Any]
) -> None:
    about = {"probe": probe.model_dump(), "recipe": recipe}
    tensor_file.write(path, _format(method), state, about)


def chosen(method: str) -> Weights:
    """Those that the method's variable names, or else the shipped ones."""
    named = os.environ.get(WEIGHTS_VARIABLES[method])
    path = Path(named) if named else Path(__file__).with_name(f"{method}.safetensors")
    return _read(path, method, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read(path: Path, method: str, modified: int) -> Weights:
    with tensor_file.reading(path, f"{method} weights", [_format(method)]) as stored:
        probe = Probe.model_validate(stored.about["probe"])
        network = _NETWORKS[method](len(probe.channels))
        network.load_state_dict(stored.tensors)
    return Weights(network.to(best_device()).eval(), probe, stored.sha256)


def _format(method: str) -> str:
    return f"livedot-{method}-1"
