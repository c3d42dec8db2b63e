"""The standard preprocessing of Atari games (Mnih et al. 2015), from Gymnasium's own wrappers."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np

from forward_models.envs.base import LEARN_FROM
from forward_models.protocol import ForwardModelError

FRAMES, MAX_STEPS = 4, 27_000  # the latter are 30 minutes of play
SHAPE = FRAMES, 84, 84
NEEDS_EXTRA = "Atari needs the extra `atari`: pip install '.[atari]' in Moyo's folder"
# The preprocessing skips frames and reads the screen itself, and a grey screen is the cheapest to leave unread.
ARGUMENTS = {"frameskip": 1, "obs_type": "grayscale"}


def is_atari(spec: Any) -> bool:
    return spec is not None and str(spec.entry_point).startswith("ale_py.")


def arguments(spec: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    if not is_atari(spec):
        raise ForwardModelError("--atari needs the id of an Atari game, such as --env ALE/Pong-v5")
    if not find_spec("cv2"):
        raise ForwardModelError(f"{NEEDS_EXTRA}. Or add --no-atari, to learn from raw frames")
    for name in ARGUMENTS.keys() & given.keys():
        raise ForwardModelError(f"--atari sets {name} itself: leave it out of --env_kwargs, or add --no-atari")
    return {**given, **ARGUMENTS}


class TrainingSignal(gym.Wrapper):
    """Training sees the sign of a reward, and a lost life as a termination. The game and its score go on."""

    def reset(self, **arguments: Any) -> Any:
        obs, info = self.env.reset(**arguments)
        self._lives = info["lives"]
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        lost, self._lives = info["lives"] < self._lives, info["lives"]
        signal = {"r": np.sign(float(reward)), "terminated": np.bool_(terminated or lost)}
        return obs, reward, terminated, truncated, info | {LEARN_FROM: signal}


def preprocessed(env: gym.Env) -> gym.Env:
    env = gym.wrappers.TimeLimit(TrainingSignal(gym.wrappers.AtariPreprocessing(env)), MAX_STEPS)
    return gym.wrappers.FrameStackObservation(env, FRAMES)  # outermost, so that a replay buffer keeps each frame once


def is_bare(env: Any) -> bool:
    """Whether it is a game as its id makes it, with nothing that the preprocessing would have to undo."""
    if not (isinstance(env, gym.Env) and is_atari(spec := env.spec)):
        return False
    assert spec is not None
    usual = gym.spec(spec.id).kwargs
    unchanged = all(spec.kwargs.get(name) == usual.get(name) for name in ARGUMENTS)
    return unchanged and not (spec.additional_wrappers or spec.max_episode_steps)


def preprocessed_if_bare(env: Any) -> Any:
    """For a script's own `gym.make(ID)`. It stays the same game, with whatever the script has set in it."""
    if not is_bare(env):
        return env
    arguments(env.spec, {})
    env.unwrapped._frameskip = ARGUMENTS["frameskip"]  # the attribute that Gymnasium's wrapper checks
    return preprocessed(env)
