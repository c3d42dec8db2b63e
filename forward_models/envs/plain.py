"""Puts a plain forward model behind Gymnasium's interface."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from forward_models.envs.checks import Fault
from forward_models.envs.multi_agent import JointEnv, is_multi_agent
from forward_models.protocol import ForwardModel, ForwardModelError

# Keys of a plain model's step that are not its own additions to the sample.
RESERVED = {"s", "a", "r", "s_next", "terminated", "truncated", "mask", "mask_next", "info"}


class PlainEnv(gym.Env):
    def __init__(self, model: Any) -> None:
        self.model: Any = model
        if not isinstance(model, ForwardModel) or not all(
            hasattr(model, f"{x}_space") for x in ("observation", "action")
        ):
            raise ForwardModelError(
                f"{type(model).__name__} is not a simulator: give a Gymnasium Env or VectorEnv, or an object with "
                "reset, get_curr_state_rep, forward, observation_space and action_space. "
                "Shimmy converts environments of the old Gym"
            )
        self.observation_space, self.action_space = self.model.observation_space, self.model.action_space
        self.extras: dict[str, np.ndarray] = {}
        self._extra_keys: list[str] | None = None
        for optional in ("get_actions", "action_masks", "render", "close"):
            if hasattr(model, optional):
                setattr(self, optional, getattr(model, optional))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.model.reset(int(self.np_random.integers(2**31)))
        return self.model.get_curr_state_rep(), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        step = self.model.forward(action)
        if not isinstance(step, Mapping) or "r" not in step:
            raise Fault(f"forward must return a dict with the reward as 'r', not {step!r}")
        if self._extra_keys is None:
            self._extra_keys = [k for k in step if k not in RESERVED and np.asarray(step[k]).dtype.kind in "biuf"]
        if missing := [key for key in self._extra_keys if key not in step]:
            raise Fault(f"forward gave {missing[0]!r} at its first step but not now; put occasional keys in 'info'")
        self.extras = {key: np.array(step[key]) for key in self._extra_keys}
        ended = step.get("terminated", False), step.get("truncated", False)
        return self.model.get_curr_state_rep(), step["r"], *ended, {**step, **step.get("info", {})}


def as_env(model: Any) -> gym.Env:
    if isinstance(model, gym.Env):
        return model
    return JointEnv(model) if is_multi_agent(model) else PlainEnv(model)


def name_of(env: Any) -> str:
    inner = env.unwrapped
    if isinstance(inner, JointEnv):
        return inner.metadata.get("name") or type(inner.model).__name__
    return inner.spec.id if inner.spec else type(inner.model if isinstance(inner, PlainEnv) else inner).__name__
