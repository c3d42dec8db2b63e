"""What moves one model's weights: Adam without overhead, Muon, or a class of torch.optim."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from bundles.fast_paths import ADAM_BETAS, adam_
from bundles.precision import has_bfloat16
from framework.capture.hooks import recording
from framework.errors import UsageError

Moments = Mapping[int, Mapping[str, Any]]  # by the weight's number, as torch.optim keeps its state
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5
MUON_MOMENTUM, MUON_MIN_SIDE = 0.9, 8
NEGLIGIBLE = 1e-34
ADAM_RMS = 0.2  # of a typical Adam update, which Muon's is scaled to match (Liu et al. 2025)


class Stepper(Protocol):
    def step(self, lr: float) -> None:
        """Move the weights that have a gradient."""

    def state_dict(self) -> Moments: ...
    def load_state_dict(self, saved: Moments) -> None: ...


class TorchOptimizer:
    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer

    def step(self, lr: float) -> None:
        self._optimizer.param_groups[0]["lr"] = lr
        self._optimizer.step()

    def state_dict(self) -> Moments:
        return self._optimizer.state_dict()["state"]

    def load_state_dict(self, saved: Moments) -> None:
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": saved})


class Adam:
    """Calls torch's fused kernel itself: on a small network, torch.optim takes eight times as long as the kernel."""

    def __init__(self, weights: Sequence[Tensor], decoupled: bool, weight_decay: float, eps: float = 1e-8) -> None:
        self._weights, alike = list(weights), len({(weight.dtype, weight.device) for weight in weights}) == 1
        self._kernel = partial(adam_, decoupled=decoupled, alike=alike, weight_decay=weight_decay, eps=eps)
        self._decoupled, self._decay, self._eps = decoupled, weight_decay, eps
        self._counts = torch.zeros(len(weights), device=weights[0].device if weights else None)
        # The kernel reads memory in order, so everything has the layout of its weight, as autograd's gradients do.
        self._state = {
            "exp_avg": [torch.zeros_like(weight) for weight in weights],
            "exp_avg_sq": [torch.zeros_like(weight) for weight in weights],
            "step": list(self._counts.unbind()),
        }

    @staticmethod
    def can_move(weights: Sequence[Tensor]) -> bool:
        if any(map(torch.nn.parameter.is_lazy, weights)):
            return False
        dense = all(weight.stride() == torch.empty_like(weight).stride() for weight in weights)
        return dense and all(w.is_floating_point() and w.device == weights[0].device for w in weights)

    def step(self, lr: float) -> None:
        if recording():
            self._step_in_full(lr)
            return
        gradients: list[Any] = [None if weight.grad is None else _like(weight, weight.grad) for weight in self._weights]
        lists = [self._weights, gradients, *self._state.values()]
        used = [number for number, gradient in enumerate(gradients) if gradient is not None]
        if len(used) == len(gradients):
            self._counts.add_(1)
        else:
            lists = [[each[number] for number in used] for each in lists]
            for count in lists[-1]:
                count.add_(1)
        if used:
            self._kernel(lists, lr=lr)

    @torch.no_grad()
    def _step_in_full(self, lr: Tensor | float) -> None:
        """The kernel's arithmetic, which a compiler can fuse with the backward pass."""
        used = [weight.grad is not None for weight in self._weights]
        counts = self._counts.add_(1 if all(used) else torch.tensor(used, device=self._counts.device))
        # 1 - βᵗ by exp, which Inductor computes once and not for each weight. A count of 0 is never read.
        sizes, unbiased = (1 - (counts * math.log(beta)).exp() for beta in ADAM_BETAS)
        sizes, unbiased = lr / sizes, unbiased.rsqrt()
        for number, weight in enumerate(self._weights):
            if (gradient := weight.grad) is None:
                continue
            if self._decay and self._decoupled:
                weight.mul_(1 - lr * self._decay)
            elif self._decay:
                gradient = gradient + self._decay * weight
            mean, square = self._state["exp_avg"][number], self._state["exp_avg_sq"][number]
            mean.copy_(_flushed(mean + (1 - ADAM_BETAS[0]) * (gradient - mean)))
            square.copy_(_flushed(ADAM_BETAS[1] * square + (1 - ADAM_BETAS[1]) * gradient * gradient))
            weight.sub_(sizes[number] * mean / (square.sqrt() * unbiased[number] + self._eps))

    def state_dict(self) -> Moments:
        stepped = self._counts.nonzero().flatten().tolist()
        return {number: {name: each[number] for name, each in self._state.items()} for number in stepped}

    def load_state_dict(self, saved: Moments) -> None:
        for number, moments in saved.items():
            for name, each in self._state.items():
                each[number].copy_(moments[name])


def _flushed(moment: Tensor) -> Tensor:
    """A dead unit's moments would decay into denormal numbers and stay there, and processors are slow on those."""
    return moment.masked_fill(moment.abs() < NEGLIGIBLE, 0)


def _like(weight: Tensor, gradient: Tensor) -> Tensor:
    if gradient.is_sparse:
        raise UsageError("this --optimizer cannot take sparse gradients: use sgd or adagrad")
    return gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)


class Muon:
    """Orthogonalized momentum (Jordan et al. 2024) for matrices and flattened convolutions, and AdamW for the rest.

    torch's Muon takes matrices only, and works in bfloat16 even where that is emulated.
    """

    def __init__(self, weights: Sequence[Tensor], weight_decay: float, momentum: float, eps: float = 1e-8) -> None:
        self._weights, self._decay, self._momentum = weights, weight_decay, momentum or MUON_MOMENTUM
        wide = [w.ndim > 1 and min(len(w), w[0].numel()) >= MUON_MIN_SIDE for w in weights]
        self._rest = [number for number in range(len(weights)) if not wide[number]]
        self._adam = Adam([weights[number] for number in self._rest], True, 0.0, eps)
        self._velocities = {number: torch.zeros_like(w) for number, w in enumerate(weights) if wide[number]}

    @torch.no_grad()
    def step(self, lr: float) -> None:
        self._adam.step(lr)
        alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}  # a tower's layers go through the iteration together
        for number, velocity in self._velocities.items():
            if (weight := self._weights[number]).grad is not None:
                gradient = _like(weight, weight.grad)
                ahead = gradient.lerp(velocity.lerp_(gradient, 1 - self._momentum), self._momentum)  # Nesterov's
                alike.setdefault(weight.shape, []).append((weight, ahead.flatten(1)))
        for shape, pairs in alike.items():
            updates = orthogonalize(torch.stack([ahead for _, ahead in pairs]))
            size = lr * ADAM_RMS * math.sqrt(max(updates.shape[1:]))
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - lr * self._decay).sub_(update.reshape(shape), alpha=size)

    def state_dict(self) -> Moments:
        ours = {number: {"momentum_buffer": velocity} for number, velocity in self._velocities.items()}
        return {**ours, **{self._rest[place]: moments for place, moments in self._adam.state_dict().items()}}

    def load_state_dict(self, saved: Moments) -> None:
        for number, velocity in self._velocities.items():
            velocity.copy_(saved[number]["momentum_buffer"])
        self._adam.load_state_dict({place: saved[n] for place, n in enumerate(self._rest) if n in saved})


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of [N, rows, columns] near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.bfloat16() if x.is_cuda and has_bfloat16(x.device) else x
    a, b, c = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x
