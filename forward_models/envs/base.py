"""What the framework asks of a set of environments."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space

from forward_models.envs.orders import Order

# In an info, and then in a Step's extras: arrays that replace those of the sample in training, but not in the scores.
LEARN_FROM = "moyo_learn_from"
ENDLESS_EPISODE = 10_000  # steps after which a whole episode is cut, if nothing else limits it


class Settings(Protocol):
    seed: int
    nthread: int
    nprocess: int
    max_episode_steps: int | None
    info_keys: tuple[str, ...]


class Step(NamedTuple):
    """One step of every environment, batch first. Rows that are not `valid` hold no transition."""

    valid: np.ndarray
    r: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    s_next: Any  # at an episode's end, its true last observation
    mask_next: np.ndarray | None
    info: Sequence[dict[str, float]]  # the chosen keys that this step gave; empty if none are chosen
    extras: dict[str, np.ndarray]  # what a plain forward model adds to the sample
    game: "Step | None" = None  # with several agents in each, the step of the environments, which gives the scores


class Environments(ABC):
    """`obs` and `mask` are what the next actions answer. Arrays that were handed out are never written again."""

    name: str
    count: int
    agents = 1  # in each
    observation_space: Space
    action_space: Space
    has_time_limit: bool
    saves_between_episodes = False  # whether its state matters even when every episode has ended
    stacked_frames = 1  # if more, an observation is the latest so many frames, on its first axis
    render_fps: float
    renders_itself: bool  # in Gymnasium's "human" mode, every step draws
    obs: Any
    mask: np.ndarray | None

    @property
    def rows(self) -> int:
        """Of `obs`, of the actions and of a Step. Seeds and `active` have one entry for each environment."""
        return self.count * self.agents

    @property
    def present(self) -> np.ndarray:
        """The rows whose next actions count."""
        return np.ones(self.rows, bool)

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> None:
        """Start new episodes. The seeds decide those that follow them too."""

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """Step all, restarting those that end; or step the `active` ones, and leave restarts to `reset`."""

    @abstractmethod
    def state_dict(self) -> Any:
        """What `restore` needs in order to get here again."""

    @abstractmethod
    def restore(self, saved: Any, orders: Sequence[Order] = ()) -> bool:
        """Repeat the episodes and the orders so far. Whether they had the same rewards; if not, `reset` must follow."""

    @abstractmethod
    def obey(self, order: Order) -> list[Any]:
        """The answers of the environments."""

    def orders_in_log(self) -> int:
        """How many of the latest orders `restore` would repeat between steps, and not before them."""
        return sys.maxsize

    def has_stale_copies(self) -> bool:
        """Whether what other processes have made their environments from has changed here since."""
        return False

    def statistics(self) -> list[dict[str, Any]]:
        """Those of the NormalizeObservation wrappers, if there are any."""
        return []

    def load_statistics(self, statistics: dict[str, Any], frozen: bool) -> None:  # noqa: B027
        pass

    @abstractmethod
    def render(self) -> Any:
        """A frame of the first environment."""

    @abstractmethod
    def close(self) -> None: ...
