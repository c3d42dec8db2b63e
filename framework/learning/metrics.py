"""Running means that stay on the device until they are read."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

from torch import Tensor

from framework.errors import UsageError
from framework.learning.terms import FIRST_COUNTED, ROW_MEANS, ROW_SUMS, Term, Terms, is_present, shares_of


class Latest(float):
    """A metric, such as a counter, whose latest value is reported and not its mean."""


class Occasional(float):
    """A value that not every episode gives, and that is NaN in the others.

    If it is only ever 0 or 1, it is a flag, and counts as 0 where it is missing. Any other is averaged where given.
    """


class Metrics(dict[str, Any]):
    """The numbers of one batch, and the `terms` of those that are known to have some."""

    def __init__(self) -> None:
        self.terms: dict[str, Terms] = {}

    @classmethod
    def of(cls, results: Mapping[str, Any]) -> Self:
        """From what a rule returns. A pair is a mean, and the number of things that it is the mean of."""
        metrics = cls()
        for name, value in results.items():
            if isinstance(value, tuple):
                terms = value if isinstance(value, Terms) else Terms(value[0], 1, {FIRST_COUNTED: Term(*value)})
                slots = {slot: Term(_detached(term.value), term.over) for slot, term in terms.slots.items()}
                metrics[name] = _detached(terms.value)
                metrics.terms[name] = Terms(metrics[name], terms.rows, slots)
            else:
                metrics[name] = _detached(value)
        return metrics


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) and value.requires_grad else value


_GIVEN, _QUANTITY = "\0given", "\0quantity"  # the endings of an Occasional's hidden metrics
# A metric's own entry has its mean over the rows. Hidden ones have each other term, the rows of the batches that had
# that term, and the rows of the batches that had only such terms.
_TERM, _ROWS, _OTHER_ROWS = "\0term", "\0rows", "\0other rows"


def _whole(name: str, means: Mapping[str, float], weights: Mapping[str, float]) -> dict[str, float]:
    """The sum of a metric's terms, unless none has counted anything."""
    keys = {int(key.rpartition(_TERM)[2]): key for key in weights if key.startswith(name + _TERM)}
    rows_by_slot = {slot: weights[f"{name}{_ROWS}{slot}"] for slot in keys} | {ROW_MEANS: weights[name]}
    shares = shares_of(rows_by_slot, weights[name] + weights[name + _OTHER_ROWS])
    terms = [shares[slot] * means[key] for slot, key in (keys | {ROW_MEANS: name}).items() if key in means]
    return {name: sum(terms)} if terms else {}


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, Tensor):
        return float(value)
    if value.numel() != 1:
        raise UsageError(f"metric {name!r} must be one number, not a tensor of {list(value.shape)}")
    # On the CPU there is nothing to wait for, and Python adds faster than torch.
    return value.item() if value.is_cpu else value.detach().float().reshape(())


class Meter:
    def __init__(self) -> None:
        self._totals: dict[str, Any] = {}
        self._weights: dict[str, Any] = {}  # a Latest has none

    def add(self, metrics: Mapping[str, Any], weight: Any = 1, row_weight: float = 1) -> None:
        """`weight` is that of the batch. A metric with terms counts for `row_weight` times what it has averaged."""
        terms = metrics.terms if isinstance(metrics, Metrics) else {}
        for name, value in metrics.items():
            if isinstance(value, Latest):
                self._totals[name] = float(value)
                self._weights.pop(name, None)
            elif isinstance(value, Occasional):
                missing = math.isnan(value)
                value = 0.0 if missing else float(value)
                self.add({name + _GIVEN: not missing, name + _QUANTITY: value not in (0, 1), name: value}, weight)
            elif name in terms and terms[name].value is value:
                self._add_terms(name, terms[name], row_weight)
            else:
                self._add(name, value, weight)

    def _add_terms(self, name: str, terms: Terms, row_weight: float) -> None:
        """A sum is reported for each row, since its size for a batch says nothing."""
        slots = {slot: term for slot, term in terms.slots.items() if is_present(term.over)}
        self._add(name, 0, 0)  # so that it keeps its place, and is NaN if nothing is counted
        if slots.keys() - {ROW_MEANS}:
            self._add(name + _OTHER_ROWS, 0, 0 if ROW_MEANS in slots else terms.rows * row_weight)
        for slot, (value, count) in slots.items():
            key = name if slot == ROW_MEANS else f"{name}{_TERM}{slot}"
            self._add(key, value / terms.rows if slot == ROW_SUMS else value, _number(name, count) * row_weight)
            if key != name:
                self._add(f"{name}{_ROWS}{slot}", 0, terms.rows * row_weight)

    def _add(self, name: str, value: Any, weight: Any) -> None:
        value, weight = _number(name, value), _number(name, weight)
        if isinstance(weight, Tensor):
            total = (value * weight).where(weight != 0, 0)
        else:
            total = value * weight if weight else 0.0  # the mean of nothing is NaN, and adds nothing
        self._totals[name] = self._totals.get(name, 0.0) + total
        self._weights[name] = self._weights.get(name, 0) + weight

    def read(self) -> dict[str, float]:
        weights = {name: float(self._weights.get(name, 1)) for name in self._totals}
        means = {name: float(self._totals[name]) / weight for name, weight in weights.items() if weight}
        for name in [key.removesuffix(_OTHER_ROWS) for key in weights if key.endswith(_OTHER_ROWS)]:
            means |= _whole(name, means, weights)
        shown = {name: means.get(name, math.nan) for name in self._totals if "\0" not in name}
        return {
            name: mean / means[name + _GIVEN] if means.get(name + _QUANTITY) else mean for name, mean in shown.items()
        }

    def mean_of(self, name: str) -> float | None:
        """Of a plain metric. Unlike `read`, it does not wait for the others."""
        return float(self._totals[name] / self._weights[name]) if self._weights.get(name) else None

    def never_given(self, name: str) -> bool:
        return not self._totals.get(name + _GIVEN)

    def state_dict(self) -> dict[str, Any]:
        """A weight of 0 marks a Latest, and None a mean that has counted nothing."""
        weights = {name: float(weight) or None for name, weight in self._weights.items()}
        return {name: [float(total), weights.get(name, 0)] for name, total in self._totals.items()}

    def absorb(self, saved: Mapping[str, Any], share: float = 1) -> None:
        """Add a share of another meter's `state_dict`."""
        for name, (total, weight) in saved.items():
            if weight == 0:
                self._totals[name] = total
            else:
                self._totals[name] = self._totals.get(name, 0.0) + total * share
                self._weights[name] = self._weights.get(name, 0) + (weight or 0) * share

    @classmethod
    def share_of(cls, parts: Iterable[Mapping[str, Any]], ranks: int = 1) -> Self:
        """One of so many equal meters that together hold all the `parts`."""
        meter = cls()
        for part in parts:
            meter.absorb(part, 1 / ranks)
        return meter


def format_metrics(metrics: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in metrics.items())


def finite(metrics: dict[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}
