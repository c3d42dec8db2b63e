"""What the framework asks of a forward model."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable


class ForwardModelError(ValueError):
    """Raised when a data set, an environment or a game is missing, or gives something that cannot be used."""


class ForwardModelDied(ForwardModelError):
    """Its process has died, or it has tried to end ours. That need not be the user's mistake."""


class Unusable(Exception):
    """A recorded game that is left out. The arguments are the reason, and perhaps a detail."""

    def __str__(self) -> str:
        return ": ".join(map(str, self.args))


@runtime_checkable
class ForwardModel(Protocol):
    """The interface of a simulator, or of recorded data, that is read one step at a time.

    It is a source of experience, and not a learned dynamics model. A simulator also has Gymnasium's
    `observation_space` and `action_space`. It may have `get_actions()`, which lists the actions that are legal now.
    """

    def reset(self, seed: int) -> Any:
        """Start an episode with this random seed. The return value is ignored."""

    def get_curr_state_rep(self) -> Any:
        """Return the current observation, from which the next action is chosen."""

    def forward(self, action: Any) -> Mapping[str, Any]:
        """Take one step and return a dict. A true `terminated` or `truncated` in it ends the episode.

        A simulator applies `action` and returns the reward as `r`. For recorded data, `action` is None, and the dict
        gives the recorded action or target as `a`.
        """


@runtime_checkable
class BatchedForwardModel(Protocol):
    """The interface of recorded data that is read a batch at a time, from an endless shuffled sequence of examples.

    It may have `__len__`, which gives the number of examples in one pass over the data.
    """

    def plan(self, seed: int, start: int, count: int) -> Any:
        """Choose `count` examples of the sequence, from position `start` on, and return what `read` needs to load them.

        The result must depend only on the arguments. Only one thread calls this method.
        """

    def read(self, plan: Any) -> Mapping[str, Any]:
        """Load the examples of `plan` as a dict of arrays, batch first. Several threads may call this at once."""
