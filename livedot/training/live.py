"""How the live model is trained."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from livedot.arrays import Array
from livedot.live import layers, weights
from livedot.live.inputs import Inputs, feature_count, prepare, touch_points
from livedot.live.misfit import misfit
from livedot.live.network import Network, Sizes
from livedot.probe import Probe
from livedot.training import batches
from livedot.training.corpus import Corpus
from livedot.training.course import Stage, held_out_count, quick_precision
from livedot.training.loss import loss
from livedot.training.optimiser import Optimiser, symmetric

BATCH = 32
_TOKEN_MULTIPLE = 256


class LiveCourse:
    """The images, and then the explainer, which must have no say in the maps that it checks."""

    on_grid = False

    def __init__(
        self, data: Corpus, probe: Probe, device: torch.device, start: Network | None = None
    ) -> None:
        self._data, self._probe, self._device = data, probe, device
        self._tissues = np.arange(held_out_count(len(data)), len(data))
        sizes = replace(start.sizes, explainer=Sizes.explainer) if start else sizes_for(probe)
        self._model = Network(sizes).to(device)
        self.network: nn.Module = self._model
        turns = layers.turns(self._model)
        _initialise(self._model, turns)
        if start:
            self._model.load_state_dict(start.state_dict(), strict=False)
        assert self._model.explainer
        self._explainer = self._model.explainer
        imaging = [p for n, p in self._model.named_parameters() if not n.startswith("explainer.")]
        first, second = Optimiser(imaging, turns), Optimiser(self._explainer.parameters(), turns)
        self.stages: Sequence[Stage] = [
            Stage("training", 0.94, BATCH, first, self._imaging, 0.5 if start else 1),
            Stage("explaining", 0.06, BATCH, second, self._explaining),
        ]

    def _imaging(self, rng: np.random.Generator, own: slice) -> Tensor:
        examples, inputs = self._draw(rng, own)
        with quick_precision(self._device):
            images = self._model(inputs)
        truths = zip(*((e.background, e.contrast, e.drift) for e in examples), strict=True)
        return loss(images, *(torch.from_numpy(np.stack(t)).to(images.value) for t in truths))

    def _explaining(self, rng: np.random.Generator, own: slice) -> Tensor:
        _, inputs = self._draw(rng, own)
        with quick_precision(self._device):
            with torch.no_grad():
                maps = self._model.maps(inputs)
            explained = self._explainer(maps, inputs)
        return misfit(explained.float(), inputs).log1p().mean()

    def _draw(self, rng: np.random.Generator, own: slice) -> tuple[list[batches.Example], Inputs]:
        # A batch has one frequency.
        scales = self._data.scale[self._tissues]
        scale = rng.choice(scales)
        probe = self._probe.retuned(float(scale))
        chosen = rng.choice(self._tissues[scales == scale], BATCH)
        examples = [batches.varied(self._data, int(tissue), probe, rng) for tissue in chosen][own]
        inputs = prepare([example.view for example in examples], probe).padded(_TOKEN_MULTIPLE)
        return examples, inputs.to(self._device)

    def held_out(self) -> tuple[Array, Array]:
        examples = [batches.plain(self._data, t, self._probe) for t in range(self._tissues[0])]
        inputs = prepare([example.view for example in examples], self._probe)
        found = self._model(inputs.to(self._device)).value.cpu().numpy()
        return found, np.stack([example.truth for example in examples])

    def write(self, path: Path, recipe: dict[str, Any]) -> None:
        weights.write(path, self._model, self._probe, recipe)


def sizes_for(probe: Probe) -> Sizes:
    return Sizes(feature_count(probe), len(touch_points(probe)))


@torch.no_grad()
def _initialise(network: Network, turns: dict[Tensor, Tensor]) -> None:
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1:
            parameter.zero_()
            continue
        drawn = symmetric(torch.randn(parameter.shape).to(parameter), turns[parameter])
        gain = 0.05 if "out_" in name else 0.8
        parameter.copy_(drawn / drawn.std() * gain / parameter[0].numel() ** 0.5)
