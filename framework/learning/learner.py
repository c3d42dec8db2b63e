"""All that an update rule may change: weights, target networks, counters and statistics."""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping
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
from framework.learning.portions import Accumulation, Gradients, Portion, Tally, add_gradients, take_gradients, tally_of
from framework.learning.terms import ROW_MEANS, ROW_SUMS, Averages, Slots, Terms, joined, shares_of

# Observations; observations for a model that has no statistics yet; discounted returns.
Statistic = Literal["inputs", "warmup", "returns"]
PENDING = "pending gradients"
ACCUMULATED = "gradients of "


class Learner:
    """The local form. The all-reduce and the remote form share its optimizers and `saved`."""

    group = Group()
    compiler: Compiler
    extra_loss: Any = None  # updates/extra_loss.py, for the length of a run
    steps_alone = True  # whether a step is arithmetic on its own tensors, which can join a compiled graph

    def __init__(self, bundle: Bundle, optimizers: Optimizers, saved: dict[str, Any]) -> None:
        self.bundle, self.optimizers = bundle, optimizers
        self._saved = saved
        self._losses: Tensor | float = 0.0
        self._captured_losses = torch.zeros((), device=bundle.reward_scaling.count.device)
        self.on_predictions: Callable[[Tensor, Any], None] | None = None  # for the bundle's metrics
        self.portion = Portion()  # of the current batch
        self.averages = Averages()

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

    def update(self, loss: Tensor, *model_names: str, slots: Slots | None = None) -> None:
        """Gradients from an earlier `backward` count too. Without its `slots`, a loss is a mean over the rows."""
        if not self.training:
            return
        keys = self.optimizers.keys(model_names)
        parameters = self.optimizers.parameters(keys)
        if not parameters:  # a frozen model
            if not any(parameter.requires_grad for parameter in self.bundle.parameters()):
                raise UsageError("no parameter of the bundle requires a gradient, so there is nothing to train")
        elif self.optimizers.opt.accumulate > 1:
            self._accumulate(loss, slots, parameters, keys)
        elif recording():
            self._record_update(self._among_ranks(loss, slots), parameters, keys)
        else:
            self._last_backward(self._among_ranks(loss, slots), parameters, keys)
            self.step(keys, parameters, loss)

    def minimize(self, losses: list[Terms], *model_names: str) -> None:
        """An update on the sum of `losses`."""
        if self.training:
            first, *others = (loss.value for loss in losses)
            is_shared = self.group.size > 1 or self.optimizers.opt.accumulate > 1
            self.update(sum(others, first), *model_names, slots=joined(losses) if is_shared else None)

    def _among_ranks(self, loss: Tensor, slots: Slots | None) -> Tensor:
        """The loss, with each term weighted for the average over the ranks."""
        return loss

    def _slot_factors(self, tally: Tally) -> dict[int, Any]:
        """For the mean gradient of each slot that has been accumulated."""
        return shares_of(tally.rows_by_slot, tally.rows) | {ROW_SUMS: 1}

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
        else:
            outside(partial(self._apply, keys, parameters), loss.detach(), take_gradients(parameters))

    def _apply(self, keys: list[str], parameters: list[nn.Parameter], loss: Tensor, gradients: Gradients) -> None:
        """The rest of an update whose gradients a compiled graph has computed."""
        add_gradients(parameters, gradients)
        self.step(keys, parameters, loss)

    def _accumulate(self, loss: Tensor, slots: Slots | None, parameters: list[nn.Parameter], keys: list[str]) -> None:
        values = {slot: term.value for slot, term in slots.items()} if slots else {ROW_MEANS: loss}
        counts = {slot: term.over for slot, term in (slots or {}).items()}

        def backward(slot: int, factor: Any) -> None:
            if values[slot].requires_grad or len(values) == 1:
                self.optimizers.backward(values[slot] * factor, parameters, keys, again=len(values) > 1)

        earlier = take_gradients(parameters)
        if not recording():
            self._add_batch(keys, parameters, loss, counts, earlier, {slot: partial(backward, slot) for slot in values})
            return
        gradients = {}
        for slot in values:
            backward(slot, 1)
            gradients[slot] = take_gradients(parameters)
        outside(partial(self._add_computed, keys, parameters), loss.detach(), counts, earlier, gradients)

    def _add_computed(
        self,
        keys: list[str],
        parameters: list[nn.Parameter],
        loss: Tensor,
        counts: dict[int, Any],
        earlier: Gradients,
        gradients: dict[int, Gradients],
    ) -> None:
        backwards = {slot: partial(add_gradients, parameters, each) for slot, each in gradients.items()}
        self._add_batch(keys, parameters, loss, counts, earlier, backwards)

    def _add_batch(
        self,
        keys: list[str],
        parameters: list[nn.Parameter],
        loss: Tensor,
        counts: dict[int, Any],
        earlier: Gradients,
        backwards: Mapping[int, Callable[[Any], None]],
    ) -> None:
        """Until the step is due, the gradients are in `saved`, apart from those of the rule's other updates."""
        name, tally = ACCUMULATED + " ".join(keys), tally_of(counts, self.portion)
        weights = tally.counts
        first = next(iter(backwards))
        saved = self.saved.pop(name, None)
        length = self.optimizers.opt.accumulate
        if isinstance(saved, tuple | list):  # checkpoint version 1 has no counts, and took all batches to be alike
            batches, sums = saved
            saved = {"batches": batches, "slots": [(first, length * weights[first], batches * weights[first], sums)]}
        accumulation = Accumulation(parameters, length, saved)

        def with_earlier(factor: Any) -> None:
            add_gradients(parameters, earlier, factor)
            backwards[first](factor)

        for slot, backward in backwards.items():
            accumulation.add(slot, weights[slot], with_earlier if slot == first else backward)
        accumulation.end_batch(tally)
        if accumulation.batches >= length:
            accumulation.finish(self._slot_factors(accumulation.tally))
            self.step(keys, parameters, loss)
        else:
            self._note(loss)
            self.saved[name] = accumulation.state_dict()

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

    def summed_losses(self) -> float:
        """Of the updates since the last `check_finite`. This waits for the device."""
        return float(self._losses + self._captured_losses)

    def check_finite(self, weights: bool = False) -> None:
        """Raise if a loss since the last call, or a weight, was not finite. This waits for the device."""
        losses, self._losses = self.summed_losses(), 0.0
        self._captured_losses.zero_()
        if not math.isfinite(losses):
            raise Diverged("the loss is not finite")
        # Of the buffers, only the statistics: a mask may hold infinities on purpose.
        statistics = (pair for pair in self.bundle.named_buffers() if ".running_" in pair[0] or "scaling." in pair[0])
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
