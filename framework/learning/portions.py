"""How much a batch counts in a step that it shares with other batches, or with other ranks."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from framework.learning.terms import ROW_MEANS, ROW_SUMS, is_present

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


class Tally(NamedTuple):
    """What the batches of one step have counted."""

    counts: dict[int, Any]  # by slot
    rows_by_slot: dict[int, float]  # of the batches that had such a term
    rows: float  # of those that had any


def tally_of(counts: dict[int, Any], portion: Portion) -> Tally:
    """Of one batch. Without `counts`, its loss is a mean over the rows."""
    weights = {slot: count * portion.row_weight for slot, count in counts.items()} or {ROW_MEANS: portion.weight}
    rows_by_slot = {slot: portion.weight for slot, count in weights.items() if is_present(count)}
    if ROW_SUMS in weights:
        weights[ROW_SUMS] = 1 / portion.copies
    return Tally(weights, rows_by_slot, portion.weight if rows_by_slot else 0)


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
        self._rows_by_slot: dict[int, float] = dict(saved.get("rows_by_slot", {})) if saved else {}
        self._rows: float = saved.get("rows", 0) if saved else 0
        self._slots = {slot: _Sum(*rest) for slot, *rest in (saved["slots"] if saved else ())}

    def state_dict(self) -> dict[str, Any]:
        slots = [(slot, *each) for slot, each in self._slots.items()]
        return {"batches": self.batches, "slots": slots, "rows_by_slot": self._rows_by_slot, "rows": self._rows}

    @property
    def tally(self) -> Tally:
        return Tally({slot: each.total for slot, each in self._slots.items()}, self._rows_by_slot, self._rows)

    def end_batch(self, tally: Tally) -> None:
        self.batches, self._rows = self.batches + 1, self._rows + tally.rows
        for slot, rows in tally.rows_by_slot.items():
            self._rows_by_slot[slot] = self._rows_by_slot.get(slot, 0) + rows

    def add(self, slot: int, count: Any, backward: Callable[[Any], None]) -> None:
        """`backward(factor)` adds the gradient of the slot's term, times `factor`, to those of the parameters."""
        unit = 1 if slot == ROW_SUMS else self._length * (count + (count == 0))
        before = self._slots.get(slot, _Sum(unit, 0, []))
        add_gradients(self._parameters, before.gradients)
        backward(count / before.unit)
        self._slots[slot] = _Sum(before.unit, before.total + count, take_gradients(self._parameters))

    def finish(self, factors: dict[int, Any]) -> None:
        """Give the parameters the sum over the slots."""
        for slot, each in self._slots.items():
            to_mean = 1 if slot == ROW_SUMS else each.unit / (each.total + (each.total == 0))
            add_gradients(self._parameters, each.gradients, to_mean * factors.get(slot, 1))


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
