"""All that an update rule may change: weights, target networks, counters and statistics."""

import itertools
import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from bundles import Bundle
from bundles.scaling import Moments
from framework.capture.compiler import Compiler
from framework.capture.hooks import outside, recording, refuse, unrecorded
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
    compiler: Compiler
    steps_alone = True  # whether a step is arithmetic on its own tensors, which can join a compiled graph

    def __init__(self, bundle: Bundle, optimizers: Optimizers, saved: dict[str, Any]) -> None:
        self.bundle, self.optimizers = bundle, optimizers
        self._saved = saved
        self._losses: Tensor | float = 0.0
        self._captured_losses = torch.zeros((), device=bundle.reward_scaling.count.device)
        self.on_predictions: Callable[[Tensor, Any], None] | None = None  # for the bundle's metrics

    @property
    def training(self) -> bool:
        return self.bundle.training

    @property
    def saved(self) -> dict[str, Any]:
        """Counters and the like, which checkpoints keep."""
        refuse("it uses the learner's counters")
        return self._saved

    def context(self) -> Hashable:
        """What a recording of an update takes for granted."""
        return self.optimizers.context(), self.on_predictions is None

    def predicted(self, output: Tensor, target: Any) -> None:
        if self.on_predictions:
            self.on_predictions(output, target)

    def update(self, loss: Tensor, *model_names: str) -> None:
        """Gradients from an earlier `backward` count too."""
        if not self.training:
            return
        keys, batches = self.optimizers.keys(model_names), self.optimizers.opt.accumulate
        parameters = self.optimizers.parameters(keys)
        if not parameters:  # a frozen model
            if not any(parameter.requires_grad for parameter in self.bundle.parameters()):
                raise UsageError("no parameter of the bundle requires a gradient, so there is nothing to train")
        elif recording():
            self._record_update(loss, parameters, keys)
        elif batches == 1:
            self._last_backward(loss, parameters, keys)
            self.step(keys, parameters, loss)
        else:
            self._accumulate(loss, parameters, keys, lambda by: self.optimizers.backward(loss / by, parameters, keys))

    def _last_backward(self, loss: Tensor, parameters: list[nn.Parameter], keys: list[str]) -> None:
        """One that a step follows at once."""
        self.optimizers.backward(loss, parameters, keys)

    def _record_update(self, loss: Tensor, parameters: list[nn.Parameter], keys: list[str]) -> None:
        self.optimizers.backward(loss, parameters, keys)
        with unrecorded():
            in_graph = self.steps_alone and self.optimizers.can_be_captured(keys)
        if in_graph:
            self._captured_losses.add_(loss.detach().sum())
            self.optimizers.step(keys, parameters)
            return
        outside(partial(self._apply, keys, parameters), loss.detach(), [weight.grad for weight in parameters])
        for weight in parameters:
            weight.grad = None

    def _apply(self, keys: list[str], parameters: list[nn.Parameter], loss: Tensor, gradients: list[Any]) -> None:
        """The rest of an update whose gradients a compiled graph has computed."""

        def backward(divisor: float) -> None:
            for weight, gradient in zip(parameters, gradients, strict=True):
                if gradient is not None:
                    share = gradient if divisor == 1 else gradient / divisor
                    weight.grad = share if weight.grad is None else weight.grad + share

        if self.optimizers.opt.accumulate == 1:
            backward(1)
            self.step(keys, parameters, loss)
        else:
            self._accumulate(loss, parameters, keys, backward)

    def _batch_weight(self) -> float:
        return 1

    def _accumulate(
        self, loss: Tensor, parameters: list[nn.Parameter], keys: list[str], backward: Callable[[float], None]
    ) -> None:
        """Until the step is due, the sums are in `saved`, apart from those of the rule's other updates."""
        name, divisor = f"gradients of {' '.join(keys)}", self.optimizers.opt.accumulate / self._batch_weight()
        count, sums = self.saved.pop(name, (0, ()))
        for parameter, total in itertools.zip_longest(parameters, sums[: len(parameters)]):
            earlier = parameter.grad
            total = None if total is None else total.to(parameter)
            parameter.grad = total if earlier is None else earlier / divisor + (0 if total is None else total)
        backward(divisor)
        if count + 1 >= self.optimizers.opt.accumulate:
            self.step(keys, parameters, loss)
            return
        self._note(loss)
        self.saved[name] = count + 1, [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None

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
        losses, self._losses = self._losses + self._captured_losses, 0.0
        self._captured_losses.zero_()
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
