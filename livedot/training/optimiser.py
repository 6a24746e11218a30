"""SOAP for the weights and Adam for the biases, holding a network symmetric if it is asked to.

SOAP (Vyas et al., 2024) is Adam in the eigenbases of the gradient's covariance along each axis. A
kernel has three axes: outputs, taps and inputs. Each covariance is taken with the other axes
whitened, as in KL-Shampoo (Lin et al., 2025).
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
MEMORY = 0.97
DECAY = 0.05
_REFRESH_STEPS = 10
_MAX_SIDE = 1024
"""A larger matrix is left to Adam, as its bases would cost more than the network."""


class Optimiser:
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        turns: Mapping[Tensor, Tensor] | None = None,
    ) -> None:
        """`turns` is as `layers.turns` gives it."""
        self._parameters = list(parameters)
        alike: dict[torch.Size, list[nn.Parameter]] = {}
        for parameter in self._parameters:
            alike.setdefault(parameter.shape, []).append(parameter)
        self._stacks = [_Stack(members, turns) for members in alike.values()]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients and clear them. A step whose gradient is not finite is skipped."""
        if torch.isfinite(nn.utils.clip_grad_norm_(self._parameters, 1.0)):
            for stack in self._stacks:
                stack.step(rate)
        for parameter in self._parameters:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        """The optimiser's own tensors: copy into them to restore it."""
        return {
            f"{i}.{name}": tensor
            for i, stack in enumerate(self._stacks)
            for name, tensor in stack.state().items()
        }


def symmetric(values: Tensor, turn: Tensor) -> Tensor:
    """The mean of values over the four quarter turns."""
    flat = values.flatten()
    flat = flat + flat.index_select(0, turn)
    half_turned = flat.index_select(0, turn).index_select(0, turn)
    return ((flat + half_turned) / 4).view(values.shape)


class _Stack:
    """Parameters of one shape, updated together as [parameter, output, (tap,) input]."""

    def __init__(self, members: list[nn.Parameter], turns: Mapping[Tensor, Tensor] | None) -> None:
        self.members = members
        first = members[0]
        self.turn = None
        if turns:
            self.turn = torch.cat([turns[p] + i * first.numel() for i, p in enumerate(members)])
        self.mean = torch.zeros_like(_arranged(torch.stack([p.detach() for p in members])))
        self.square = torch.zeros_like(self.mean)
        sides = self.mean.shape[1:] if first.ndim > 1 and max(first.shape) <= _MAX_SIDE else ()
        self.bases = [torch.eye(n, device=first.device).repeat(len(members), 1, 1) for n in sides]
        self.covariances = [torch.zeros_like(basis) for basis in self.bases]
        self.steps = torch.zeros((), dtype=torch.long)
        self.scale = 8 / max(first[0].numel(), 64) ** 0.5

    def state(self) -> dict[str, Tensor]:
        found = {"mean": self.mean, "square": self.square, "steps": self.steps}
        found |= {f"basis.{axis}": basis for axis, basis in enumerate(self.bases)}
        return found | {f"covariance.{axis}": c for axis, c in enumerate(self.covariances)}

    def step(self, rate: float) -> None:
        stacked = torch.stack([p.grad for p in self.members if p.grad is not None])
        gradient = self._rotated(_arranged(self._symmetric(stacked)))
        count = int(self.steps.add_(1))
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.lerp_(gradient * gradient, 1 - MEMORY)
        direction = self._rotated(self.mean / self.square.sqrt().add_(1e-12), back=True)
        direction = direction.transpose(2, 3) if direction.ndim == 4 else direction
        direction = self._symmetric(direction.reshape(stacked.shape))
        size = rate * self.scale * (1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count)
        for parameter, change in zip(self.members, direction, strict=True):
            parameter.mul_(1 - rate * DECAY * (parameter.ndim > 1)).sub_(change, alpha=size)
        if self.bases:
            self._observe(gradient)
            if count <= 3 or count % _REFRESH_STEPS == 0:
                self._refresh()

    def _symmetric(self, values: Tensor) -> Tensor:
        return values if self.turn is None else symmetric(values, self.turn)

    def _rotated(self, values: Tensor, back: bool = False) -> Tensor:
        if not self.bases:
            return values
        outputs, *taps, inputs = (basis.mT if back else basis for basis in self.bases)
        rotated = (outputs.mT @ values.flatten(2)).view(len(values), -1, values.shape[-1]) @ inputs
        rotated = rotated.view(values.shape)
        return taps[0].mT[:, None] @ rotated if taps else rotated

    def _observe(self, gradient: Tensor) -> None:
        """Add a gradient, given in the eigenbases, to the covariances."""
        axes = range(1, gradient.ndim)
        spreads = []
        for axis in axes:
            power = self.square.mean([other for other in axes if other != axis], keepdim=True)
            spreads.append((power / (power.mean(axis, keepdim=True) + 1e-30) + 1e-3).sqrt())
            gradient = gradient / spreads[-1]
        for axis, spread, basis, covariance in zip(
            axes, spreads, self.bases, self.covariances, strict=True
        ):
            rows = gradient.movedim(axis, 1).flatten(2)
            back = basis * spread.flatten(1)[:, None]
            covariance.lerp_(back @ (rows @ rows.mT) @ back.mT, 1 - MEMORY)

    def _refresh(self) -> None:
        """One step of subspace iteration on each basis, which the moments then follow."""
        mean = self._rotated(self.mean, back=True)
        for axis, (basis, covariance) in enumerate(zip(self.bases, self.covariances, strict=True)):
            size = covariance.norm(dim=(1, 2), keepdim=True) + 1e-30
            moved = covariance / size @ basis + 1e-7 * basis
            order = (moved * basis).sum(dim=1).argsort(dim=1, descending=True)
            basis.copy_(torch.linalg.qr(moved.take_along_dim(order[:, None], dim=2)).Q)
            shape = [len(order)] + [-1 if i == axis else 1 for i in range(len(self.bases))]
            self.square.copy_(self.square.take_along_dim(order.view(shape), dim=axis + 1))
        self.mean.copy_(self._rotated(mean))


def _arranged(stacked: Tensor) -> Tensor:
    return stacked.flatten(3).transpose(2, 3).contiguous() if stacked.ndim > 3 else stacked
