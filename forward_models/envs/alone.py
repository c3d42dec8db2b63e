"""Whole episodes in one environment, outside any run, with the checks and the time limit that a run has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import count
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import optree
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from forward_models.envs.base import ENDLESS_EPISODE, Environments, Step
from forward_models.envs.checks import allows
from forward_models.envs.multi_agent import AgentRows, JointEnv
from forward_models.envs.plain import as_env
from forward_models.envs.pool import Pool
from forward_models.protocol import ForwardModelError
from forward_models.spaces import category_sizes, category_starts, is_composite, map_parts, space_tree

Act = Callable[[Any, np.ndarray | None], Any]  # from one agent's observation and mask to its action


@contextmanager
def opened(env: Any, max_episode_steps: int | None, closes: bool = True) -> Iterator[Environments]:
    if isinstance(env, VectorEnv):
        raise ForwardModelError("a VectorEnv cannot give each episode a seed of its own: give a single environment")
    settings: Any = SimpleNamespace(seed=0, nthread=0, nprocess=0, max_episode_steps=max_episode_steps, info_keys=())
    pool = Pool(env := as_env(env), lambda: None, 1, "test", settings, lambda: None)
    try:
        yield AgentRows(pool, env) if isinstance(env, JointEnv) else pool
    finally:
        if closes:
            pool.close()


def at_random(space: Space, seed: int) -> Act:
    (space := deepcopy(space)).seed(seed)
    random, sizes = np.random.default_rng(seed), category_sizes(space) or []

    def act(obs: Any, mask: np.ndarray | None) -> Any:
        if mask is None:
            return space.sample()
        choices = [random.choice(np.flatnonzero(part)) for part in np.split(mask, np.cumsum(sizes)[:-1])]
        return np.add(choices, category_starts(space)).reshape(space.shape or ())

    return act


def _conformed(space: Any, action: Any) -> np.ndarray:
    array = np.asarray(action)
    if array.size != np.prod(space.shape) or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError
    fitted = array.reshape(space.shape).astype(space.dtype)
    if isinstance(space, spaces.Box):
        return fitted.clip(space.low, space.high)
    if (fitted.ravel() != array.ravel()).any() or not space.contains(fitted):
        raise ValueError
    return fitted


def _as_row(space: Space, action: Any, mask: np.ndarray | None) -> np.ndarray:
    try:
        parts = optree.tree_leaves(map_parts(_conformed, space_tree(space), action))
    except (LookupError, TypeError, ValueError):
        raise ForwardModelError(f"the policy returned {action!r:.200}, which is not an action of {space}") from None
    if mask is not None and not allows(space, mask, parts[0]):
        raise ForwardModelError(f"the policy returned {action!r}, which the action mask rules out")
    return np.concatenate([part.ravel() for part in parts]).astype(float) if is_composite(space) else parts[0]


def episode(envs: Environments, seed: int, acts: list[Act]) -> Iterator[tuple[Any, Step]]:
    """The observations and what followed them. `acts` has a function for each agent."""
    envs.reset([seed])
    actions: list[Any] = [_as_row(envs.action_space, at_random(envs.action_space, 0)(None, None), None)] * envs.rows
    for steps in count(1):
        obs = envs.obs
        for row in np.flatnonzero(envs.present).tolist():
            own = optree.tree_map(
                lambda leaf: leaf.copy() if leaf.ndim else leaf, optree.tree_map(itemgetter(row), obs)
            )
            mask = None if envs.mask is None else envs.mask[row]
            actions[row] = _as_row(envs.action_space, acts[row](own, mask), mask)
        step = envs.step(np.array(actions), np.ones(1, bool))
        yield obs, step
        game = step.game or step
        if game.terminated[0] or game.truncated[0] or (steps == ENDLESS_EPISODE and not envs.has_time_limit):
            return
