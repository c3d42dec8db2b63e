"""PPO on HalfCheetah-v5, beside Stable-Baselines3 with the same settings. Needs the extra `bench`.

Each library's final policy plays greedy episodes from the same seeds.

python benchmarks/halfcheetah.py [--steps 300000] [--seeds 3] [--jobs 2]
"""

import argparse
import contextlib
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import mean
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import framework as rl
from framework.tasks import jobs

ENV, EPISODES = "HalfCheetah-v5", 20
Policy = Callable[[Any], Any]


def moyo(opt: rl.Options) -> Policy:
    with contextlib.redirect_stdout(io.StringIO()):
        return jobs.train(opt).agent.predict


def stable_baselines3(opt: rl.Options) -> Policy:
    envs = VecNormalize(make_vec_env(ENV, opt.num_forward_models, seed=opt.seed), gamma=opt.gamma)
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=opt.alpha,
        n_steps=opt.rollout_length,
        batch_size=opt.batchsize,
        n_epochs=opt.ppo_epochs,
        gamma=opt.gamma,
        gae_lambda=opt.gae_lambda,
        clip_range=opt.clip,
        ent_coef=opt.entropy_weight,
        vf_coef=opt.value_weight,
        max_grad_norm=opt.max_grad_norm,
        policy_kwargs={
            "net_arch": list(opt.hidden_sizes),
            "activation_fn": torch.nn.Tanh,
            "optimizer_kwargs": {"eps": opt.optimizer_eps},
        },
        seed=opt.seed,
        device="cpu",
    ).learn(opt.total_steps)
    return lambda obs: model.predict(envs.normalize_obs(obs), deterministic=True)[0]


def score(policy: Policy) -> float:
    total = 0.0
    with gym.make(ENV) as env:
        for episode in range(EPISODES):
            (obs, _), ended = env.reset(seed=10_000 + episode), False
            while not ended:
                obs, reward, terminated, truncated, _ = env.step(policy(obs))
                total, ended = total + float(reward), terminated or truncated
    return total / EPISODES


def trial(train: Callable[[rl.Options], Policy], seed: int, steps: int) -> tuple[float, float]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as out:
        quiet = {"episodes": 1, "test_every": 1000, "progress": False, "device": "cpu"}
        opt = rl.parse_options([], env=ENV, recipe="mujoco", total_steps=steps, seed=seed, out=out, **quiet)
        began = time.perf_counter()
        policy = train(opt)
        seconds = time.perf_counter() - began
    return score(policy), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, one core each")
    args = parser.parse_args()
    libraries = (stable_baselines3, moyo)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = [[pool.submit(trial, train, seed, args.steps) for train in libraries] for seed in range(args.seeds)]
        for train, futures in zip(libraries, zip(*runs, strict=True), strict=True):
            returns, seconds = zip(*(future.result() for future in futures), strict=True)
            listed = ", ".join(f"{value:.0f}" for value in returns)
            print(f"{train.__name__}: {listed}; mean {mean(returns):.0f}; {mean(seconds):.0f} s a run")


if __name__ == "__main__":
    main()
