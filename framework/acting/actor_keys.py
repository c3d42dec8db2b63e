"""An asymmetric actor-critic (Pinto et al. 2018): the policy sees some keys of the observation, and the critics all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import optree
import torch
from gymnasium import Space, spaces

from forward_models.envs.global_state import STATE
from forward_models.spaces import space_tree
from framework.config.experience import NetworkOptions
from framework.config.options import Options, view
from framework.errors import UsageError, suggestion


def actor_keys(opt: Options, space: Space) -> tuple[str, ...]:
    """Empty if the policy sees all."""
    own = view(opt, NetworkOptions)
    if not (own.actor_keys or own.critic_state):
        return ()
    flag = "--actor_keys" if own.actor_keys else "--critic_state"
    if opt.actor != "policy":
        raise UsageError(f"{flag} needs a policy beside the critic, and --optim {opt.optim} acts by its Q values")
    if not isinstance(space, spaces.Dict):
        raise UsageError(f"{flag} needs a Dict observation, but the environment has {space}")
    for key in own.actor_keys:
        if key not in space.spaces:
            hint = suggestion(key, space.spaces) or f", only {', '.join(space.spaces)}"
            raise UsageError(f"--actor_keys: the observation has no key {key!r}{hint}")
    return tuple(dict.fromkeys(own.actor_keys)) or tuple(key for key in space.spaces if key != STATE)


def part_of(space: Any, keys: tuple[str, ...]) -> Space:
    return spaces.Dict({key: space[key] for key in keys}) if keys else space


def completed(obs: Any, space: Any, keys: tuple[str, ...]) -> Any:
    """With a filler for each missing key that only the critics read. A lone key's value may come bare."""
    if not isinstance(obs, Mapping) and len(keys) == 1:
        obs = {keys[0]: obs}
    missing = [key for key in space.spaces if key not in (*obs, *keys)] if isinstance(obs, Mapping) else []
    if not missing or keys[0] not in obs:
        return obs
    first_space = optree.tree_leaves(space_tree(space[keys[0]]))[0]
    first = obs[keys[0]] if first_space is space[keys[0]] else optree.tree_leaves(obs[keys[0]])[0]
    shape = first.shape if isinstance(first, torch.Tensor) else np.shape(first)
    batch = shape[: len(shape) - len(first_space.shape)]

    def filler(part: Space) -> Any:
        array = np.full(part.shape or (), getattr(part, "start", 0), part.dtype)
        if isinstance(first, torch.Tensor):
            return torch.from_numpy(array).to(first.device).expand((*batch, *array.shape))
        return np.broadcast_to(array, (*batch, *array.shape)).copy()

    return {**obs, **{key: optree.tree_map(filler, space_tree(space[key])) for key in missing}}
