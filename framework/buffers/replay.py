"""A replay buffer is a storage, a sampler that chooses indices in it, and a transform that makes a batch of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from framework.buffers.storage import FrameStorage


class Sampler:
    """Draws uniformly. The other methods are for a sampler that learns what to draw."""

    def __call__(self, storage: FrameStorage, count: int, random: np.random.Generator) -> np.ndarray:
        """With replacement. There must be at least one transition."""
        valid, found = storage.valid, np.empty(0, int)
        while len(found) < count:
            tries = (random.random(2 * count) * len(valid)).astype(int)  # a third of the time of `integers`
            found = np.concatenate([found, tries[valid[tries]]])
        return found[:count]

    def added(self, indices: np.ndarray | int) -> None:
        """These hold new transitions."""

    def columns(self, indices: np.ndarray, progress: float) -> dict[str, np.ndarray]:
        """What it adds to a sample."""
        return {}

    def learn(self, sample: Mapping[str, Any], td_error: Any) -> None:
        """From what the rule has returned for the rows of a sample."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """After the storage's. With another number of ranks, it gets the state of each."""


@dataclass
class ReplayBuffer:
    storage: FrameStorage
    sampler: Sampler
    transform: Callable[[FrameStorage, np.ndarray], dict[str, Any]]

    def add(self, made: Mapping[str, Any], valid: np.ndarray) -> None:
        self.sampler.added(self.storage.add(made, valid))

    def sample(self, count: int, random: np.random.Generator, progress: float = 1.0) -> dict[str, Any]:
        """`buffer_index` names each row, for feedback to the sampler."""
        indices = self.sampler(self.storage, count, random)
        return (
            self.transform(self.storage, indices) | self.sampler.columns(indices, progress) | {"buffer_index": indices}
        )


def n_step(storage: FrameStorage, first: np.ndarray, steps: int, gamma: float) -> dict[str, Any]:
    """Transitions of up to `steps` steps: `r` is the discounted sum, and `steps` how many there were."""
    r, last, taken = storage.column("r", first), first, np.ones(len(first), int)
    valid = storage.valid
    for step in range(1, steps):
        after = storage.following(last)
        goes_on = valid[after]
        if not goes_on.any():
            break
        r = r + np.where(goes_on, gamma**step * storage.column("r", after), 0)
        last, taken = np.where(goes_on, after, last), taken + goes_on
    return storage.read(first, last) | {"r": r, "steps": taken}
