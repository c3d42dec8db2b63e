"""Recorded episodes of an environment, as a batched forward model."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import optree

from forward_models.data.shuffle import Rows, WindowShuffle


class Episode(NamedTuple):
    """Arrays, time first. `s` and `mask` have one row more than the others."""

    s: Any
    a: np.ndarray
    r: np.ndarray
    terminated: bool
    mask: np.ndarray | None = None
    earlier_terminations: Sequence[int] = ()  # steps after which the task ended, though the record goes on
    last_reward: float | None = None  # of a step whose outcome was not recorded

    @property
    def steps(self) -> int:
        return len(self.r) + (self.last_reward is not None)

    @property
    def total(self) -> float:
        return float(self.r.sum(dtype=float)) + (self.last_reward or 0.0)


class HeldOut(NamedTuple):
    """Episodes on which to estimate a policy's return, with those to learn the task's dynamics from."""

    train: Sequence[Episode]
    test: Sequence[Episode]


class FMEpisodes:
    """Transitions of up to `return_steps` steps, as a replay buffer gives them. A pass shows each once."""

    def __init__(self, episodes: Sequence[Episode], return_steps: int = 1, gamma: float = 1.0) -> None:
        self._return_steps, self._gamma = return_steps, gamma
        self._lengths = np.array([len(episode.r) for episode in episodes])
        self._starts = np.cumsum(self._lengths) - self._lengths
        ends = [[*episode.earlier_terminations, len(episode.r) - 1] for episode in episodes]
        self._ends = np.concatenate([start + np.array(steps) for start, steps in zip(self._starts, ends, strict=True)])
        self._terminated = np.array(
            [flag for e in episodes for flag in (*[True] * len(e.earlier_terminations), e.terminated)]
        )
        parts = [(episode.s, episode.a, episode.r, episode.mask) for episode in episodes]
        self.s, self._a, self._r, self._mask = optree.tree_map(lambda *arrays: np.concatenate(arrays), *parts)
        self._shuffle = WindowShuffle(self._lengths, len(episodes), lambda numbers: numbers)

    @cached_property
    def digest(self) -> list[int]:
        return [zlib.crc32(array.data) for array in optree.tree_leaves([self.s, self._a, self._r, self._lengths])]

    def __len__(self) -> int:
        return self._shuffle.total

    def plan(self, seed: int, start: int, count: int) -> list[Rows]:
        return self._shuffle.take(seed, start, count)

    def read(self, plan: list[Rows]) -> dict[str, Any]:
        episode = np.concatenate([rows.window[rows.group] for rows in plan])
        time = np.concatenate([rows.row for rows in plan])
        return self._transitions(episode, self._starts[episode] + time)

    def draw(self, count: int, random: np.random.Generator) -> dict[str, Any]:
        """Uniformly, with replacement."""
        row = random.integers(len(self), size=count)
        return self._transitions(np.searchsorted(self._starts, row, side="right") - 1, row)

    def _transitions(self, episode: np.ndarray, row: np.ndarray) -> dict[str, Any]:
        end = np.searchsorted(self._ends, row)
        left = self._ends[end] + 1 - row
        steps, r = np.minimum(left, self._return_steps), self._r[row]
        for ahead in range(1, steps.max(initial=1)):
            r = r + np.where(ahead < steps, self._gamma**ahead * self._r.take(row + ahead, mode="clip"), 0)
        frame, ends, terminated = row + episode, steps == left, self._terminated[end]
        sample = {"a": self._a[row], "r": r, "steps": steps}
        sample |= {"terminated": ends & terminated, "truncated": ends & ~terminated}
        for name, store in {"s": self.s, "mask": self._mask}.items():
            if store is not None:
                sample[name] = optree.tree_map(itemgetter(frame), store)
                sample[f"{name}_next"] = optree.tree_map(itemgetter(frame + steps), store)
        return sample
