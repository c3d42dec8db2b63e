"""All that an update rule may change: weights, target networks, counters and statistics."""

import itertools
import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from bundles import Bundle
from bundles.scaling import Moments
from framework.comm.group import Group
from framework.errors import Diverged
from framework.io.tensors import to_device
from framework.learning.optimizers import Optimizers

# Observations; observations for a model that has no statistics yet; discounted returns.
Statistic = Literal["inputs", "warmup", "returns"]


class Learner:
    """The local form. The all-reduce and the remote form share its optimizers and `saved`."""

    group = Group()

    def __init__(self, bundle: Bundle, optimizers: Optimizers, saved: dict[str, Any]) -> None:
        self.bundle, self.optimizers = bundle, optimizers
        self.saved = saved  # counters and the like, which checkpoints keep
        self._losses: Tensor | float = 0.0

    @property
    def training(self) -> bool:
        return self.bundle.training

    def update(self, loss: Tensor, *model_names: str) -> None:
        if not self.training:
            return
        keys, batches = self.optimizers.keys(model_names), self.optimizers.opt.accumulate
        parameters = self.optimizers.backward(loss if batches == 1 else loss / batches, keys)
        if not parameters:  # a frozen model
            return
        if batches == 1 or self._accumulate(f"gradients of {' '.join(keys)}", parameters) >= batches:
            self.step(keys, parameters, loss)
        else:
            self._note(loss)

    def _accumulate(self, name: str, parameters: list[nn.Parameter]) -> int:
        """Add the gradients of the earlier batches of this step, and return how many there are now."""
        count, sums = self.saved.pop(name, (0, ()))
        for parameter, total in zip(parameters, sums, strict=False):
            if total is not None:
                parameter.grad = total.to(parameter.dtype) if parameter.grad is None else total + parameter.grad
        if count + 1 < self.optimizers.opt.accumulate:  # in `saved`, so that a run can resume within a step
            self.saved[name] = count + 1, [None if p.grad is None else p.grad.to_dense().clone() for p in parameters]
        return count + 1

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
        return dict(self.saved)

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.saved.clear()
        self.saved.update(to_device(saved, self.bundle.reward_scaling.count.device))
