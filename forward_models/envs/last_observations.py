"""In SAME_STEP mode, Gymnasium keeps an episode's last observation without copying it, and then resets.

An environment that writes every observation into one buffer so turns the last into the first of the next episode.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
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

    def check(self, last: Any, first: Any) -> None:
        """The last observation of an episode and the first of the next, as the vector has given them."""
        if _overlap(last, first):
            raise Fault(f'{OVERWRITTEN}: put a copy into info["final_obs"]')
        leaves = zip(optree.tree_leaves(last), optree.tree_leaves(first), strict=False)
        if self._make and any(np.array_equal(*pair) for pair in leaves):  # that may be chance, so ask one made here
            with closing(self._make()) as probe:
                self._make = None
                if _overlap(probe.reset(seed=0)[0], probe.reset(seed=1)[0]):
                    raise Fault(f"{OVERWRITTEN}: return a copy, or give the vector the autoreset mode NEXT_STEP")
