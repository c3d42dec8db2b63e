"""All that an update rule may change: weights, target networks, counters and statistics."""

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from bundles import Bundle
from bundles.scaling import Moments
from framework.comm.group import Group
from framework.errors import Diverged, UsageError
from framework.io.tensors import to_device
from framework.learning.optimizers import Optimizers

# Observations; observations for a model that has no statistics yet; discounted returns.
Statistic = Literal["inputs", "warmup", "returns"]
PENDING = "pending gradients"


class Learner:
    """The local form. The all-reduce and the remote form share its optimizers and `saved`."""

    group = Group()

    def __init__(self, bundle: Bundle, optimizers: Optimizers, saved: dict[str, Any]) -> None:
        self.bundle, self.optimizers = bundle, optimizers
        self.saved = saved  # counters and the like, which checkpoints keep
        self._losses: Tensor | float = 0.0
        self.on_predictions: Callable[[Tensor, Any], None] | None = None  # for the bundle's metrics

    @property
    def training(self) -> bool:
        return self.bundle.training

    def update(self, loss: Tensor, *model_names: str) -> None:
        """Gradients from an earlier `backward` count too."""
        if not self.training:
            return
        keys, batches = self.optimizers.keys(model_names), self.optimizers.opt.accumulate
        parameters = self.optimizers.parameters(keys)
        if not parameters:  # a frozen model
            if not any(parameter.requires_grad for parameter in self.bundle.parameters()):
                raise UsageError("no parameter of the bundle requires a gradient, so there is nothing to train")
        elif batches == 1:
            self.optimizers.backward(loss, parameters, keys)
            self.step(keys, parameters, loss)
        elif self._accumulate(loss, parameters, keys, batches / self._batch_weight()):
            self.step(keys, parameters, loss)

    def _batch_weight(self) -> float:
        return 1

    def _accumulate(self, loss: Tensor, parameters: list[nn.Parameter], keys: list[str], divisor: float) -> bool:
        """Whether the step is due. Until then the sums are in `saved`, apart from those of the rule's other updates."""
        name = f"gradients of {' '.join(keys)}"
        count, sums = self.saved.pop(name, (0, ()))
        for parameter, total in itertools.zip_longest(parameters, sums[: len(parameters)]):
            earlier = parameter.grad
            total = None if total is None else total.to(parameter)
            parameter.grad = total if earlier is None else earlier / divisor + (0 if total is None else total)
        self.optimizers.backward(loss / divisor, parameters, keys)
        if count + 1 >= self.optimizers.opt.accumulate:
            return True
        self._note(loss)
        self.saved[name] = count + 1, [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None
        return False

    def _note(self, loss: Tensor) -> None:
        self._losses = self._losses + (loss.item() if loss.is_cpu else loss.detach())

    def step(self, keys: list[str], parameters: list[nn.Parameter], loss: Tensor) -> None:
        """The second half of `update`, once the parameters have their gradients."""
        self._note(loss)
        self.optimizers.step(keys, parameters)

    def sync_target(self, tau: float) -> None:
        self.bundle.sync_target(tau)

    def count(self, name: str) -> int:
        """Count one more of a rule's iterations, in training, and return the total."""
        self.saved[name] = self.saved.get(name, 0) + self.training
        return self.saved[name]

    def observe(self, statistic: Statistic, parts: list[Moments]) -> None:
        """Add batches, with those of the other ranks, to the statistics for normalization."""
        inputs = [scaling for key, scaling in self.bundle.scaling.items() if key not in self.optimizers.held]
        scalings: list[Any] = [self.bundle.reward_scaling] if statistic == "returns" else inputs
        scalings = [scaling for scaling in scalings if not (statistic == "warmup" and scaling.fitted)]
        for part, scaling in itertools.product(itertools.chain(*self.group.gather(parts)), scalings):
            scaling.merge(part)

    def check_finite(self, weights: bool = False) -> None:
        """Raise if a loss since the last call, or a weight, was not finite. This waits for the device."""
        losses, self._losses = self._losses, 0.0
        if not math.isfinite(losses):
            raise Diverged("the loss is not finite")
        # Of the buffers, only the statistics of norm layers: a mask may hold infinities on purpose.
        statistics = (pair for pair in self.bundle.named_buffers() if ".running_" in pair[0])
        for name, weight in itertools.chain(self.bundle.named_parameters(), statistics) if weights else ():
            if not torch.nn.parameter.is_lazy(weight) and not weight.isfinite().all():
                raise Diverged(f"{name} is not finite")

    def state_dict(self) -> dict[str, Any]:
        """With the gradients that a rule has left for a later update."""
        pending = {name: weight.grad for name, weight in self.bundle.named_parameters() if weight.grad is not None}
        return self.saved | ({PENDING: pending} if pending else {})

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.saved.clear()
        self.saved.update(to_device(saved, self.bundle.reward_scaling.count.device))
        pending = self.saved.pop(PENDING, {})
        for name, weight in self.bundle.named_parameters():
            weight.grad = pending[name].to(weight) if name in pending else None
