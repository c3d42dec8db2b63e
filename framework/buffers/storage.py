"""The storage of a replay buffer. It keeps each frame once, in its own dtype."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import optree
from gymnasium import Space

from bundles.memory import available_bytes
from forward_models.spaces import space_tree
from framework.errors import UsageError

_PER_FRAME, _ENDINGS = ("s", "s_next", "mask", "mask_next"), ("terminated", "truncated")


def _take(store: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return store.reshape(-1, *store.shape[2:]).take(indices, 0)


class FrameStorage:
    """A ring of frames for each environment, as arrays [slot, environment]. An index counts through both.

    A transition lives in the slot of its observation, and its next observation is in the slot after. An episode's
    last frame has a slot in which no transition starts, so neither a transition nor an n-step return spans a reset.
    With `stack` > 1, an observation is the frames of its slot and of those before it.

    It is one of `shares` that divide `capacity`. All must fit in one machine, where a save brings them together.
    """

    def __init__(
        self, capacity: int, envs: int, observation_space: Space, action_space: Space, stack: int = 1, shares: int = 1
    ) -> None:
        self._slots, self.envs, self._stack = -(-capacity // (envs * shares)) + stack, envs, stack
        parts, self._structure = optree.tree_flatten(space_tree(observation_space))
        frames = [(part.shape[stack > 1 :], part.dtype) for part in parts]
        slot_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in frames)
        slot_bytes += 8 * math.prod(action_space.shape or ()) + 12  # the action; the reward and the flags
        needed, free = self._slots * envs * shares * slot_bytes, available_bytes()
        if needed > free:
            raise UsageError(
                f"--replay_capacity {capacity:,} needs {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB are "
                f"available: at most {free // slot_bytes:,} frames fit"
            )
        self._frames = [self._column(shape, dtype) for shape, dtype in frames]
        self._columns: dict[str, np.ndarray] = {}
        self._notes: dict[str, np.ndarray] = {}
        self._starts_transition, self.size = self._column((), bool), self._slots * envs
        self._written = np.zeros(envs, int)  # frames, ever
        self._mid_episode = np.zeros(envs, bool)

    def _column(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.zeros((self._slots, self.envs, *shape), dtype)

    def keep_note(self, name: str, by_index: np.ndarray) -> None:
        """Save and restore this array with the transitions. It is no part of a sample."""
        self._notes[name] = by_index.reshape(self._slots, self.envs)

    def _put(self, key: str, slots: np.ndarray, envs: np.ndarray, values: np.ndarray) -> None:
        if key not in self._columns:
            self._columns[key] = self._column(values.shape[1:], values.dtype)
            if key == "mask" and self._starts_transition.any():  # a resumed buffer that had none
                self._columns[key][:] = True
        self._columns[key][slots, envs] = values[envs]

    def _push(self, envs: np.ndarray, obs: Any, frame: int, mask: np.ndarray | None) -> None:
        slots = self._written[envs] % self._slots
        self._written[envs] += 1
        for store, part in zip(
            self._frames, [obs] if type(obs) is np.ndarray else optree.tree_leaves(obs), strict=True
        ):
            store[slots, envs] = part[envs, frame] if self._stack > 1 else part[envs]
        if mask is not None:
            self._put("mask", slots, envs, mask)
        for ahead in range(self._stack):  # the old transitions whose observations included this slot
            self._starts_transition[(slots + ahead) % self._slots, envs] = False

    def add(self, made: Mapping[str, Any], valid: np.ndarray) -> Any:
        """Store one step of the environments: the `valid` rows of `made`. Return their indices."""
        envs: Any = valid.nonzero()[0]
        envs = int(envs[0]) if len(envs) == 1 else envs  # NumPy indexes several times faster by an int
        starting = (valid > self._mid_episode).nonzero()[0]
        for frame in range(self._stack if len(starting) else 0):
            self._push(starting, made["s"], frame, made.get("mask"))
        slots = (self._written[envs] - 1) % self._slots
        for key, values in made.items():
            if key not in _PER_FRAME:
                self._put(key, slots, envs, values)
        self._push(envs, made["s_next"], -1, made.get("mask_next"))
        self._starts_transition[slots, envs] = True
        self._mid_episode[envs] = ~(made["terminated"][envs] | made["truncated"][envs])
        return slots * self.envs + envs

    @property
    def valid(self) -> np.ndarray:
        """For each index that has been written, whether a transition starts there."""
        return self._starts_transition[: max(self._written.tolist())].ravel()

    def latest(self, frames: int) -> np.ndarray:
        """The indices of the transitions that start in each environment's last so many frames."""
        slots = (self._written - 1 - np.arange(min(frames, self._slots))[:, None]) % self._slots
        indices = (slots * self.envs + np.arange(self.envs)).ravel()
        return indices[self._starts_transition.ravel()[indices]]

    def following(self, indices: np.ndarray, steps: np.ndarray | int = 1) -> np.ndarray:
        """Where a later frame of the same environment is."""
        return (indices + steps * self.envs) % self.size

    def column(self, key: str, indices: np.ndarray) -> np.ndarray:
        return _take(self._columns[key], indices)

    def read(self, first: np.ndarray, last: np.ndarray) -> dict[str, Any]:
        """Transitions that begin with the steps at `first`, and end as those at `last` do."""
        sample = {key: _take(column, last if key in _ENDINGS else first) for key, column in self._columns.items()}
        after = self.following(last)
        if "mask" in sample:
            sample["mask_next"] = self.column("mask", after)
        return sample | {"s": self.observe(first), "s_next": self.observe(after)}

    def observe(self, indices: np.ndarray) -> Any:
        if self._stack > 1:
            indices = (indices[:, None] + self.envs * np.arange(1 - self._stack, 1)) % self.size
        return self._structure.unflatten([_take(store, indices) for store in self._frames])

    def end_episodes(self) -> None:
        """Episodes that were under way stay unfinished: the next steps start new ones."""
        self._mid_episode[:] = False

    @property
    def used_bytes(self) -> int:
        return sum(array[: self._written.max()].nbytes for array in (*self._frames, *self._columns.values()))

    def state_dict(self) -> dict[str, Any]:
        used = self._written.max()
        return {
            "frames": [store[:used] for store in self._frames],
            "columns": {key: column[:used] for key, column in self._columns.items()},
            "notes": {name: note[:used] for name, note in self._notes.items()},
            "starts_transition": self._starts_transition[:used],
            "written": self._written,
            "mid_episode": self._mid_episode,
        }

    def load_state_dict(self, saved: Mapping[str, Any], offset: int = 0) -> None:
        """The saved environment n becomes our n + `offset`, if we have one."""
        first, stop = max(offset, 0), min(offset + len(saved["written"]), self.envs)
        if first >= stop:
            return
        ours, theirs, used = slice(first, stop), slice(first - offset, stop - offset), saved["written"].max()
        self._written[ours], self._mid_episode[ours] = saved["written"][theirs], saved["mid_episode"][theirs]
        for key, values in saved["columns"].items():
            if key not in self._columns:
                self._columns[key] = self._column(values.shape[2:], values.dtype)
        stores = [self._starts_transition, *self._frames, *(self._columns[key] for key in saved["columns"])]
        for store, values in zip(
            stores, [saved["starts_transition"], *saved["frames"], *saved["columns"].values()], strict=True
        ):
            store[:used, ours] = values[:, theirs]
        for name, note in self._notes.items():
            note[:used, ours] = saved["notes"][name][:, theirs]
