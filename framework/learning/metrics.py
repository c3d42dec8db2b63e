"""Running means that stay on the device until they are read."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

from torch import Tensor

from framework.errors import UsageError


class Latest(float):
    """A metric, such as a counter, whose latest value is reported and not its mean."""


class Occasional(float):
    """A value that not every episode gives, and that is NaN in the others.

    If it is only ever 0 or 1, it is a flag, and counts as 0 where it is missing. Any other is averaged where given.
    """


_GIVEN, _QUANTITY = "\0given", "\0quantity"  # the endings of an Occasional's hidden metrics


class Meter:
    def __init__(self) -> None:
        self._totals: dict[str, Any] = {}
        self._weights: dict[str, float] = {}  # 0 for a Latest

    def add(self, metrics: Mapping[str, Any], weight: float = 1) -> None:
        for name, value in metrics.items():
            if isinstance(value, Latest):
                self._totals[name], self._weights[name] = float(value), 0
                continue
            if isinstance(value, Occasional):
                value = 0.0 if (missing := math.isnan(value)) else float(value)
                self.add({name + _GIVEN: not missing, name + _QUANTITY: value not in (0, 1)}, weight)
            if isinstance(value, Tensor):
                if value.numel() != 1:
                    raise UsageError(f"metric {name!r} must be one number, not a tensor of {list(value.shape)}")
                # On the CPU there is nothing to wait for, and Python adds faster than torch.
                value = value.item() if value.is_cpu else value.detach().float()
            else:
                value = float(value)
            self._totals[name] = self._totals.get(name, 0.0) + (value if weight == 1 else value * weight)
            self._weights[name] = self._weights.get(name, 0) + weight

    def read(self) -> dict[str, float]:
        means = {name: float(total) / (self._weights[name] or 1) for name, total in self._totals.items()}
        shown = (name for name in means if "\0" not in name)
        return {name: means[name] / (means[name + _GIVEN] if means.get(name + _QUANTITY) else 1) for name in shown}

    def never_given(self, name: str) -> bool:
        return not self._totals.get(name + _GIVEN)

    def state_dict(self) -> dict[str, Any]:
        return {name: [float(total), self._weights[name]] for name, total in self._totals.items()}

    def absorb(self, saved: Mapping[str, Any], share: float = 1) -> None:
        """Add a share of another meter's `state_dict`."""
        for name, (total, weight) in saved.items():
            self._totals[name] = self._totals.get(name, 0.0) + total * share if weight else total
            self._weights[name] = self._weights.get(name, 0) + weight * share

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
