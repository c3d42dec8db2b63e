"""A replay buffer is a storage, a sampler that chooses indices in it, and a transform that makes a batch of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from framework.buffers.storage import FrameStorage


@dataclass
class ReplayBuffer:
    storage: FrameStorage
    sampler: Callable[[FrameStorage, int, np.random.Generator], np.ndarray]
    transform: Callable[[FrameStorage, np.ndarray], dict[str, Any]]

    def sample(self, count: int, random: np.random.Generator) -> dict[str, Any]:
        """`buffer_index` names each row, for feedback to the sampler."""
        indices = self.sampler(self.storage, count, random)
        return self.transform(self.storage, indices) | {"buffer_index": indices}


def uniform_sampler(storage: FrameStorage, count: int, random: np.random.Generator) -> np.ndarray:
    """With replacement. There must be at least one transition."""
    valid, found = storage.valid, np.empty(0, int)
    while len(found) < count:
        tries = (random.random(2 * count) * len(valid)).astype(int)  # a third of the time of `integers`
        found = np.concatenate([found, tries[valid[tries]]])
    return found[:count]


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
