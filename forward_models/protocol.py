"""What the framework asks of a forward model."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable


class ForwardModelError(ValueError):
    """A data set or an environment gave something that cannot be used."""


class ForwardModelDied(ForwardModelError):
    """Its process has died, or it has tried to end ours. That need not be the user's mistake."""


@runtime_checkable
class ForwardModel(Protocol):
    """One game or simulation, a step at a time.

    A simulator also has Gymnasium's `observation_space` and `action_space`, and may have `get_actions()`, which
    lists the actions that are legal now.
    """

    def reset(self, seed: int) -> Any:
        """Start an episode."""

    def get_curr_state_rep(self) -> Any:
        """The observation for the next step."""

    def forward(self, action: Any) -> Mapping[str, Any]:
        """Take a step. A record is given None and returns its action as `a`; a simulator returns its reward as `r`.

        `terminated` or `truncated` ends the episode.
        """


@runtime_checkable
class BatchedForwardModel(Protocol):
    """Recorded data as an endless sequence of rows. With `__len__`, that many rows make one pass."""

    def plan(self, seed: int, start: int, count: int) -> Any:
        """Choose rows `start` to `start + count`, as a function of the arguments. One thread calls this."""

    def read(self, plan: Any) -> Mapping[str, Any]:
        """Build the planned rows as arrays, batch first. Many threads call this at once."""
