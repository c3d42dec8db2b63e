"""What the columns of a log mean. Data sets and checkpoints both keep this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from forward_models.protocol import ForwardModelError
from forward_models.spaces import category_sizes, category_starts

SAME_RANGE = 0.02  # a log seldom reaches the very bounds of its actions
Category = int | float | str


@dataclass(frozen=True)
class Columns:
    """Actions are the `categories` of each column, which networks know by their index, or numbers within bounds."""

    observations: list[str]
    actions: list[str]
    reward: str
    episode: list[str]
    terminated: str | None = None
    time: str | None = None
    categories: list[list[Category]] | None = None
    low: list[float] | None = None
    high: list[float] | None = None
    has_fixed_range: bool = False

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (len(self.observations),), np.float32)

    @property
    def action_space(self) -> spaces.Space:
        if self.categories is None:
            return spaces.Box(np.array(self.low, np.float32), np.array(self.high, np.float32))
        sizes = [len(values) for values in self.categories]
        return spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(sizes)

    @property
    def has_text_actions(self) -> bool:
        return any(isinstance(value, str) for values in self.categories or () for value in values)

    def joined(self, other: Self) -> Self:
        """With the categories or the range of the other too. Every index keeps its meaning."""
        if self.categories is not None and other.categories is not None:
            pairs = zip(self.categories, other.categories, strict=True)
            return replace(self, categories=[list(dict.fromkeys([*ours, *theirs])) for ours, theirs in pairs])
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return other
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return replace(self, low=low.tolist(), high=high.tolist())

    def has_actions_of(self, space: spaces.Space) -> bool:
        """Whether a network's outputs mean about the same in an environment."""
        if self.categories is not None:
            choices = zip(category_starts(space), category_sizes(space) or (), strict=False)
            return self.categories == [list(range(start, start + size)) for start, size in choices]
        if not isinstance(space, spaces.Box) or space.low.size != len(self.actions):
            return False
        ours, theirs = np.array([self.low, self.high]), np.array([space.low.ravel(), space.high.ravel()])
        return bool((np.abs(ours - theirs) <= SAME_RANGE * (ours[1] - ours[0])).all())

    def fits(self, observation_space: spaces.Space, action_space: spaces.Space) -> bool:
        """Whether a policy's answers, as the log would write them, are actions of an environment."""
        if not isinstance(observation_space, spaces.Box) or observation_space.shape != (len(self.observations),):
            return False
        if self.categories is None:
            extremes = np.array([self.low, self.high])
        elif self.has_text_actions:
            return False
        else:
            extremes = np.array([[pick(values) for values in self.categories] for pick in (min, max)])
        if action_space.shape is None or math.prod(action_space.shape) != len(self.actions):
            return False
        if not isinstance(action_space, spaces.Box) and extremes.dtype.kind == "f":
            return False
        actions = extremes.astype(action_space.dtype).reshape(2, *action_space.shape)
        return all(action in action_space for action in actions)

    def values_of(self, actions: np.ndarray) -> np.ndarray:
        """Actions as the log writes them, from those of `action_space`."""
        if self.categories is None:
            return actions
        dtype = object if self.has_text_actions else None
        tables = [np.array(values, dtype) for values in self.categories]
        if len(tables) == 1:
            return tables[0][actions]
        return np.stack([table[actions[..., place]] for place, table in enumerate(tables)], axis=-1)

    def observation_of(self, row: Any) -> np.ndarray:
        """From a row or a table that is indexed by column names. Other columns are ignored."""
        names = row.keys()
        if missing := [name for name in self.observations if name not in names]:
            raise ForwardModelError(f"the row lacks {listed(missing)}: the policy needs {listed(self.observations)}")
        return np.stack([_readings(name, row[name]) for name in self.observations], axis=-1)

    def describe_actions(self) -> str:
        if self.categories is not None:
            kinds = [f"one of {listed(values)}" for values in self.categories]
        else:
            bounds = zip(self.low or (), self.high or (), strict=True)
            kinds = [f"a number from {low:.6g} to {high:.6g}" for low, high in bounds]
        return "; ".join(f"{name!r} is {kind}" for name, kind in zip(self.actions, kinds, strict=True))


def _readings(name: str, values: Any) -> np.ndarray:
    try:
        numbers = np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise ForwardModelError(f"column {name!r} must hold numbers: {error}") from error
    if not np.isfinite(numbers).all():
        raise ForwardModelError(f"column {name!r} has a missing or infinite value")
    return numbers


def listed(names: Sequence[Category]) -> str:
    return ", ".join(map(repr, names))
