"""Stable-Baselines3, or SBX, with the settings of RL Baselines3 Zoo 2.9, and the flags that give Moyo the same ones."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecFrameStack


class Task(NamedTuple):
    env: str
    goal: float  # the mean return that counts as solved
    budget: int  # the Zoo's, in steps; its schedules follow it
    peer: Callable[..., BaseAlgorithm]
    flags: str


def _ppo(env: str, library: Any = stable_baselines3, **more: Any) -> BaseAlgorithm:
    schedules = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    sizes = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
    return library.PPO("MlpPolicy", make_vec_env(env, 8), gamma=0.98, gae_lambda=0.8, **sizes, **schedules, **more)


def _dqn(env: str, library: Any = stable_baselines3, **more: Any) -> BaseAlgorithm:
    pace = {"learning_starts": 1000, "train_freq": 256, "gradient_steps": 128, "target_update_interval": 10}
    exploring = {"exploration_fraction": 0.16, "exploration_final_eps": 0.04}
    sizes = {"batch_size": 64, "buffer_size": 100_000, "policy_kwargs": {"net_arch": [256, 256]}}
    return library.DQN("MlpPolicy", env, 2.3e-3, **pace, **exploring, **sizes, **more)


def _sac(env: str, library: Any = stable_baselines3, **more: Any) -> BaseAlgorithm:
    return library.SAC("MlpPolicy", env, 1e-3, **more)


def _td3(env: str, learning_starts: int = 10_000, library: Any = stable_baselines3, **more: Any) -> BaseAlgorithm:
    noise = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
    return library.TD3("MlpPolicy", env, 1e-3, 200_000, learning_starts, gamma=0.98, action_noise=noise, **more)


def _atari_ppo(env: str, **more: Any) -> BaseAlgorithm:
    import ale_py  # noqa: F401  # it registers the games

    envs = VecFrameStack(make_atari_env(env, 8, env_kwargs={"frameskip": 1}), 4)
    sizes = {"n_steps": 128, "batch_size": 256, "n_epochs": 4}
    return stable_baselines3.PPO("CnnPolicy", envs, 2.5e-4, clip_range=0.1, ent_coef=0.01, **sizes, **more)


_REPLAY = "--recipe plain --num_forward_models 1 --activation relu --schedule constant"
_CONTINUOUS = f"{_REPLAY} --alpha 1e-3 --batchsize 256 --tau 0.005 --opt_interval 1 --updates_per_opt 1"
_CONTINUOUS += " --eps 0 --eps_start none"
TASKS = {
    "ppo": Task(
        *("CartPole-v1", 475, 100_000, _ppo),
        "--num_forward_models 8 --rollout_length 32 --batchsize 256 --ppo_epochs 20 --gamma 0.98 --gae_lambda 0.8 "
        "--alpha 1e-3 --optimizer_eps 1e-5 --hidden_sizes 64,64 --recipe plain",
    ),
    # The peer copies its target while it gathers, so in effect once after each 128 updates.
    "dqn": Task(
        *("CartPole-v1", 475, 50_000, _dqn),
        f"{_REPLAY} --alpha 2.3e-3 --batchsize 64 --warmup 1000 --gamma 0.99 --opt_interval 256 --updates_per_opt 128 "
        "--target_interval 128 --eps 0.04 --eps_fraction 0.16 --hidden_sizes 256,256",
    ),
    "sac": Task("Pendulum-v1", -200, 20_000, _sac, f"{_CONTINUOUS} --warmup 100 --gamma 0.99 --hidden_sizes 256,256"),
    "td3": Task("Pendulum-v1", -200, 20_000, _td3, f"{_CONTINUOUS} --warmup 100 --gamma 0.98 --hidden_sizes 400,300"),
}
PONG = Task("ALE/Pong-v5", 20, 10_000_000, _atari_ppo, "--recipe atari")


def fresh_process() -> ProcessPoolExecutor:
    """One library's run must not inherit the other's allocator or thread settings."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
