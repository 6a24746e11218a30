"""A trained network in a safetensors file, with the probe that it serves and how it was made."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch.nn import functional

from livedot.live import tensor_file
from livedot.live.inputs import CONTEXT
from livedot.live.network import Network, Sizes
from livedot.probe import Probe

FORMAT = "livedot-live-2"
_FIRST_FORMAT = "livedot-live-1"
SHIPPED = Path(__file__).with_name("default.safetensors")


@dataclass(frozen=True)
class Weights:
    network: Network
    probe: Probe
    sha256: str


def write(path: Path, network: Network, probe: Probe, recipe: dict[str, Any]) -> None:
    about = {"sizes": asdict(network.sizes), "probe": probe.model_dump(), "recipe": recipe}
    tensor_file.write(path, FORMAT, network.state_dict(), about)


def read(path: Path) -> Weights:
    with tensor_file.reading(path, "live weights", [FORMAT, _FIRST_FORMAT]) as stored:
        current = stored if stored.format == FORMAT else _migrated(stored)
        network = Network(Sizes(**current.about["sizes"]))
        network.load_state_dict(current.tensors)
        probe = Probe.model_validate(current.about["probe"])
    return Weights(network.eval(), probe, stored.sha256)


def _migrated(first: tensor_file.Stored) -> tensor_file.Stored:
    """The same function: it gives no weight to the context that it never had."""
    context = first.tensors["embed_context.weight"]
    widened = functional.pad(context, (0, CONTEXT - context.shape[1]))
    sizes = first.about["sizes"] | {"pointwise_rounds": 0, "directed": 1, "explainer": 0}
    return replace(
        first,
        tensors=first.tensors | {"embed_context.weight": widened},
        about=first.about | {"sizes": sizes},
    )
