"""Small environments that need a memory or hindsight, or that have other units, for tasks.py."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def cartpole_without_velocities() -> gym.Env:
    env = gym.make("CartPole-v1")
    high = env.observation_space.high[::2]
    return gym.wrappers.TransformObservation(env, lambda obs: obs[::2], spaces.Box(-high, high))


def _rescaled(name: str) -> gym.Env:
    """Rewards are 1,000 times as large. Each part of an observation gets its own scale, and all are shifted."""
    env = gym.wrappers.TransformReward(gym.make(name), lambda r: 1000 * r)
    shape = env.observation_space.shape
    scales = np.geomspace(0.1, 1000, shape[0], dtype=np.float32)
    return gym.wrappers.TransformObservation(env, lambda obs: scales * obs + 50, spaces.Box(-np.inf, np.inf, shape))


def rescaled_cartpole() -> gym.Env:
    return _rescaled("CartPole-v1")


def rescaled_pendulum() -> gym.Env:
    return _rescaled("Pendulum-v1")


class Cue(gym.Env):
    """The first observation shows a sign, and the action that is asked for 20 steps later is paid for naming it."""

    observation_space, action_space, delay = spaces.Box(-1, 1, (2,)), spaces.Discrete(2), 20

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(2), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action: int) -> Any:
        self.steps += 1
        last = self.steps > self.delay
        return np.float32([0, self.steps == self.delay]), float(last and action == self.cue), last, False, {}


class Bits(gym.Env):
    """Flip one of 20 bits at a time, until all equal the goal's or 20 steps are over (Andrychowicz et al. 2017)."""

    observation_space = spaces.Dict(
        {key: spaces.MultiBinary(20) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Discrete(20)

    def _look(self) -> dict[str, np.ndarray]:
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        (self.bits, self.goal), self.steps = self.np_random.integers(2, size=(2, 20), dtype=np.int8), 0
        return self._look(), {}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(-1) - 1.0

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> bool:
        return achieved_goal.tobytes() == desired_goal.tobytes()

    def step(self, action: int) -> Any:
        self.bits[action] ^= 1
        self.steps += 1
        won = self.compute_terminated(self.bits, self.goal, {})
        return self._look(), won - 1.0, won, self.steps == 20, {"is_success": won}
