"""Makes an environment from what `--env` names."""

import inspect
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from forward_models.envs import atari, snapshots
from forward_models.envs.registry import spec_of
from forward_models.protocol import ForwardModelError
from forward_models.user_code import Factory, import_module


def make_env(
    name: str, kwargs: Mapping[str, Any], max_episode_steps: int | None = None, preprocess_atari: bool = False
) -> Any:
    """`name` is a Gymnasium id, `module:Id` for one that the module registers, or `module:factory`."""
    module, _, short = name.rpartition(":")
    factory: Any = name.make if isinstance(name, Factory) else None
    if module and factory is None:
        factory = getattr(import_module(module, "--env"), short, None)
    whole, name = name, short
    spec = None if callable(factory) else spec_of(name)
    if spec is None and name.startswith("ALE/") and not find_spec("ale_py"):
        raise ForwardModelError(f"--env {name}: {atari.NEEDS_EXTRA}")
    if preprocess_atari and (spec or callable(factory)):  # the time limit is then the pool's, which counts no frames
        return atari.preprocessed(make_env(whole, atari.arguments(spec, kwargs)))
    if callable(factory):
        _check_arguments(factory, name, kwargs)
        return factory(**kwargs)
    try:
        return gym.make(name, **{"max_episode_steps": max_episode_steps, "disable_env_checker": True, **kwargs})
    except gym.error.Error as error:  # an unknown id, with the nearest name, or a missing simulator
        raise ForwardModelError(f"--env {name}: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise ForwardModelError(f"--env_kwargs do not suit {name}: {error}") from None


def own_vector(env: Any, count: int) -> VectorEnv | None:
    """So many copies of an environment from `gym.make`, in its own vector implementation, if that can stand in."""
    spec = getattr(env, "spec", None)
    if not (isinstance(env, gym.Env) and spec and spec.vector_entry_point) or spec.additional_wrappers:
        return None
    try:
        vector = gym.make_vec(spec, count, "vector_entry_point")
    except TypeError:  # it does not take the arguments of the single one
        return None
    # ALE's, for one, preprocesses its frames. And a run on one with a hidden state could not resume exactly.
    same = (vector.single_observation_space, vector.single_action_space) == (env.observation_space, env.action_space)
    if same and snapshots.take(vector) is not None:
        return vector
    vector.close()
    return None


def _check_arguments(factory: Any, name: str, kwargs: Mapping[str, Any]) -> None:
    try:
        inspect.signature(factory).bind(**kwargs)
    except TypeError as error:
        raise ForwardModelError(f"cannot call {name} with {dict(kwargs)}: {error}. See --env_kwargs") from None
