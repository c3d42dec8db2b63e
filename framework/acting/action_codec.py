"""Converts actions between an environment's units and the networks'.

Samples and the Agent's methods use the environment's. Networks see a choice as an index from 0, and a Box as a flat
vector whose bounds are -1 and 1.
"""

import math
from typing import Any

import numpy as np
import optree
import torch
from gymnasium import Space, spaces
from torch import Tensor

from forward_models.spaces import category_sizes, category_starts, is_composite, space_tree, split_action
from framework.errors import UsageError

HUGE = 1e30  # environments often write the largest float for "no bound"


class ActionCodec:
    """For an agent that has seen no space: the two units are the same."""

    width: int | None = None  # choices, or dimensions
    sizes: list[int] | None = None  # of the parts of a MultiDiscrete or MultiBinary
    bounded = True
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # in the environment's units

    def __init__(self, discrete: bool) -> None:
        self.discrete = discrete

    def encode(self, action: Tensor) -> Tensor:
        if self.discrete and action.is_floating_point():
            raise UsageError("these actions are continuous, but the agent knows no action space: use rl.make_agent")
        return action.long() if self.discrete else action

    def decode(self, action: Tensor) -> Tensor:
        return action

    def fit(self, action: np.ndarray) -> np.ndarray:
        """The action as the environment takes it: within bounds, and of the space's dtype."""
        return action

    def whole(self, action: np.ndarray) -> Any:
        """The same, with the dicts and tuples of the space."""
        return self.fit(action)


class _DiscreteCodec(ActionCodec):
    def __init__(self, space: Space, device: torch.device) -> None:
        super().__init__(discrete=True)
        sizes = category_sizes(space) or []
        self.width, self.sizes = sum(sizes), None if isinstance(space, spaces.Discrete) else sizes
        self._space, self._start = space, torch.tensor(category_starts(space), device=device).view(space.shape or ())
        self._plain = self.sizes is None and not any(category_starts(space))

    def encode(self, action: Tensor) -> Tensor:
        if self._plain:
            return action.long()
        index = action.long() - self._start
        return index if self.sizes is None else index.flatten(-self._start.ndim)

    def decode(self, action: Tensor) -> Tensor:
        return action if self._plain else action.view(-1, *self._start.shape) + self._start

    def fit(self, action: np.ndarray) -> np.ndarray:
        return action.astype(self._space.dtype, copy=False)


class _BoxCodec(ActionCodec):
    def __init__(self, space: spaces.Box, device: torch.device) -> None:
        super().__init__(discrete=False)
        low, high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
        known = (low > -HUGE) & (high < HUGE)
        low, high = np.where(known, low, -1), np.where(known, high, 1)
        self._space, self.width, self.bounded = space, len(low), bool(known.all())
        self.bounds = space.low, space.high
        self._centre = torch.tensor((high + low) / 2, dtype=torch.float32, device=device)
        self._radius = torch.tensor(np.where(high > low, (high - low) / 2, 1), dtype=torch.float32, device=device)

    def encode(self, action: Tensor) -> Tensor:
        leading = action.shape[: action.ndim - len(self._space.shape)]
        return (action.reshape(*leading, -1) - self._centre) / self._radius

    def decode(self, action: Tensor) -> Tensor:
        return torch.addcmul(self._centre, action, self._radius).view(-1, *self._space.shape)

    def fit(self, action: np.ndarray) -> np.ndarray:
        return action.astype(self._space.dtype, copy=False).clip(self._space.low, self._space.high)


class CompositeCodec(ActionCodec):
    """For a Dict or Tuple. Networks see the indices of all its choices, and then all its continuous dimensions."""

    def __init__(self, space: Space, device: torch.device) -> None:
        super().__init__(discrete=False)
        self._space, self._parts = space, optree.tree_leaves(space_tree(space))
        self._codecs = [codec_for(part, device) for part in self._parts]
        self._lengths = [math.prod(part.shape) for part in self._parts]
        self._order = sorted(range(len(self._parts)), key=lambda number: not self._codecs[number].discrete)
        self.choices = [size for part in self._parts for size in category_sizes(part) or ()]
        self.dimensions = sum(self._lengths) - len(self.choices)
        limits = [
            codec.bounds or np.full((2, n), [[-HUGE], [HUGE]])
            for codec, n in zip(self._codecs, self._lengths, strict=True)
        ]
        low, high = np.hstack([np.reshape(pair, (2, -1)) for pair in limits]).clip(-HUGE, HUGE)
        self.bounds = low, high

    def encode(self, action: Tensor) -> Tensor:
        leading, pieces = action.shape[:-1], action.split(self._lengths, -1)
        encoded = (self._codecs[n].encode(pieces[n].reshape(*leading, *self._parts[n].shape)) for n in self._order)
        return torch.cat([each.reshape(*leading, -1).float() for each in encoded], -1)

    def decode(self, action: Tensor) -> Tensor:
        pieces = dict(zip(self._order, action.split([self._lengths[n] for n in self._order], -1), strict=True))
        decoded = (codec.decode(pieces[number].contiguous()) for number, codec in enumerate(self._codecs))
        return torch.cat([each.reshape(-1, n) for each, n in zip(decoded, self._lengths, strict=True)], 1)

    def whole(self, action: np.ndarray) -> Any:
        return split_action(self._space, action)


def codec_for(space: Space, device: torch.device) -> ActionCodec:
    if is_composite(space) and optree.tree_leaves(space_tree(space)):
        return CompositeCodec(space, device)
    if category_sizes(space):
        return _DiscreteCodec(space, device)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return _BoxCodec(space, device)
    raise UsageError(
        f"cannot act in {space}: actions must be Discrete, MultiDiscrete, MultiBinary, a Box of floats, "
        "or a Dict or Tuple of those"
    )
