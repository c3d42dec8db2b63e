"""How much a batch counts in a step that it shares with other batches, or with other ranks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from framework.learning.terms import MAX_TERMS, Term, Terms

# The terms of a loss have numbered slots, which mean the same in every batch and on every rank.
ROW_MEANS, ROW_SUMS, FIRST_COUNTED = 0, 1, 2
Slots = dict[int, Term]
Gradients = list[Tensor | None]


class Portion(NamedTuple):
    """What one rank has of a batch."""

    share: float = 1  # of its rows
    weight: float = 1  # of a mean over those rows, beside the stream's other batches
    row_weight: float = 1  # of one row, or of one thing that a loss has counted
    copies: int = 1  # the ranks that have these same rows

    @classmethod
    def of_rows(cls, ours: int, batch: int) -> Self:
        """In a stream whose whole batches weigh 1."""
        return cls(ours / batch, ours / batch, 1 / batch)


def slot_count(criteria: int) -> int:
    return FIRST_COUNTED + MAX_TERMS * max(criteria, 1)


def slots_of(losses: Sequence[Terms]) -> Slots:
    slots = {}
    for slot, values in (
        (ROW_MEANS, [loss.row_mean for loss in losses if loss.row_mean is not None]),
        (ROW_SUMS, [loss.row_sum for loss in losses if loss.row_sum is not None]),
    ):
        if values:
            slots[slot] = Term(sum(values[1:], values[0]), losses[0].rows)
    for number, loss in enumerate(losses):
        slots |= dict(enumerate(loss.counted, FIRST_COUNTED + MAX_TERMS * number))
    return slots


def fraction(part: Any, whole: Any) -> Any:
    """Of nothing, it is 0."""
    return part / (whole + (whole == 0))


class _Sum(NamedTuple):
    """The gradients of one slot: the sum over the batches of each one's gradient times its count, divided by `unit`."""

    unit: Any  # the count that the step would have if all batches were like the first, so nothing overflows
    total: Any
    gradients: Gradients


class Accumulation:
    """The gradients of the batches so far, in a step of so many.

    Slots are kept apart, since it is not known how much each will have counted when the step is due.
    """

    def __init__(self, parameters: list[nn.Parameter], length: int, saved: dict[str, Any] | None = None) -> None:
        self._parameters, self._length = parameters, length
        self.batches: int = saved["batches"] if saved else 0
        self._slots = {slot: _Sum(*rest) for slot, *rest in (saved["slots"] if saved else ())}

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self.batches, "slots": [(slot, *each) for slot, each in self._slots.items()]}

    @property
    def counts(self) -> dict[int, Any]:
        return {slot: each.total for slot, each in self._slots.items()}

    def add(self, slot: int, count: Any, backward: Callable[[Any], None]) -> None:
        """`backward(factor)` adds the gradient of the slot's term, times `factor`, to those of the parameters."""
        unit = 1 if slot == ROW_SUMS else self._length * (count + (count == 0))
        before = self._slots.get(slot, _Sum(unit, 0, []))
        add_gradients(self._parameters, before.gradients)
        backward(count / before.unit)
        self._slots[slot] = _Sum(before.unit, before.total + count, take_gradients(self._parameters))

    def finish(self, rank_factors: dict[int, Any]) -> None:
        """Give the parameters the sum over the slots."""
        for slot, each in self._slots.items():
            to_mean = 1 if slot == ROW_SUMS else each.unit / (each.total + (each.total == 0))
            add_gradients(self._parameters, each.gradients, to_mean * rank_factors.get(slot, 1))


def take_gradients(parameters: list[nn.Parameter]) -> Gradients:
    gradients = [parameter.grad for parameter in parameters]
    for parameter in parameters:
        parameter.grad = None
    return gradients


@torch.no_grad()
def add_gradients(parameters: list[nn.Parameter], gradients: Gradients, factor: Any = None) -> None:
    for parameter, gradient in zip(parameters, gradients, strict=False):
        if gradient is not None:
            share = gradient.to(parameter) if factor is None else gradient.to(parameter) * factor
            parameter.grad = share if parameter.grad is None else parameter.grad + share
