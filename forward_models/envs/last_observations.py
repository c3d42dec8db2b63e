"""In SAME_STEP mode, Gymnasium keeps an episode's last observation without copying it, and then resets.

An environment that writes every observation into one buffer so turns the last into the first of the next episode.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
import optree
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from forward_models.envs.checks import Fault

OVERWRITTEN = "the reset overwrites the last observation of an episode, since they share a buffer"


class _Copying(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return (deepcopy(obs) if terminated or truncated else obs), reward, terminated, truncated, info


@contextmanager
def kept(env: VectorEnv) -> Iterator[None]:
    """Around a step. The vector is the user's, so it has its own environments again afterwards."""
    if not isinstance(inner := env.unwrapped, SyncVectorEnv):
        yield
        return
    own = inner.envs
    inner.envs = [_Copying(each) for each in own]
    try:
        yield
    finally:
        inner.envs = own


def _overlap(one: Any, other: Any) -> bool:
    arrays = ([leaf for leaf in optree.tree_leaves(tree) if isinstance(leaf, np.ndarray)] for tree in (one, other))
    return any(np.shares_memory(*pair) for pair in zip(*arrays, strict=False))


class Guard:
    """For the vectors whose environments are out of reach."""

    def __init__(self, env: VectorEnv) -> None:
        self._make = env.unwrapped.env_fns[0] if isinstance(env.unwrapped, AsyncVectorEnv) else None

    def check(self, before: Any, last: Any, first: Any) -> None:
        """An episode's last two observations and the first of the next, as the vector has given them."""
        if _overlap(last, first):
            raise Fault(f'{OVERWRITTEN}: put a copy into info["final_obs"]')
        for number, parts in enumerate(zip(*map(optree.tree_leaves, (before, last, first)), strict=False)):
            # That may be chance, and a part that never changes may well be shared.
            is_suspect = np.array_equal(parts[1], parts[2]) and not np.array_equal(parts[0], parts[2])
            if is_suspect and self._make and self._reused[number]:
                raise Fault(f"{OVERWRITTEN}: return a copy, or give the vector the autoreset mode NEXT_STEP")

    @cached_property
    def _reused(self) -> list[bool]:
        """For each part of an observation, as an environment that is made here shows it."""
        assert self._make is not None
        with closing(self._make()) as probe:
            first, second = (optree.tree_leaves(probe.reset(seed=seed)[0]) for seed in (0, 1))
        return list(map(_overlap, first, second))
