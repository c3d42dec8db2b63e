"""What a player says about a position."""

from typing import Any, NamedTuple

import numpy as np


class _Choice(NamedTuple):
    action: int
    policy: np.ndarray  # a probability for each action
    value: float  # the mover's expected result
    visits: np.ndarray  # the simulations that went to each action


class Analysis(_Choice):
    """A named tuple of four, with further attributes. All can also be read as keys, as in `analysis["action"]`."""

    name: str  # of the action
    variation: list[int]  # what the search expects, beginning with the action

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | vars(self)

    def _replace(self, **changes: Any) -> "Analysis":
        values = self._asdict() | changes
        copy = Analysis(*(values.pop(name) for name in self._fields))
        vars(copy).update(values)
        return copy

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else tuple(self)[key]
