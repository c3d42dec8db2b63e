"""PPO on thousands of copies of an environment that is written in torch.

python benchmarks/tensor_env.py [--copies 4096] [--baseline CHECKOUT] [flags of moyo train]
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from statistics import median
from typing import Any

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

import framework as rl

ROLLOUTS, LENGTH = 8, 32
ROWS = {"eager": "--no-compile", "compiled": "--compile"}


class Points(VectorEnv):
    """Each copy steers a point toward the origin, for 100 steps or until it leaves the square."""

    single_observation_space, single_action_space = gym.spaces.Box(-9, 9, (4,)), gym.spaces.Box(-1, 1, (2,))
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, copies: int, device: str) -> None:
        self.num_envs, self.device = copies, torch.device(device)

    def _fresh(self) -> torch.Tensor:
        return torch.rand(self.num_envs, 4, device=self.device) - 0.5

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.state, self.age = self._fresh(), torch.zeros(self.num_envs, device=self.device)
        self.over = self.age > 0
        return self.state, {}

    def step(self, actions: Any) -> Any:
        speed = 0.9 * self.state[:, 2:] + 0.1 * torch.as_tensor(actions, device=self.device)
        moved = torch.cat([self.state[:, :2] + 0.1 * speed, speed], 1)
        self.state, self.age = torch.where(self.over[:, None], self._fresh(), moved), (self.age + 1) * ~self.over
        distance = self.state[:, :2].abs().amax(1)
        self.over = (terminated := distance > 2) | (truncated := self.age >= 100)
        return self.state, 1 - distance / 2, terminated, truncated, {}


def _now(device: str) -> float:
    if device != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def ppo(copies: int, device: str, flags: list[str]) -> tuple[float, float, float]:
    """Median seconds for a rollout: of a bare loop of policy and environment, of collecting, and of both with PPO."""
    bare, collecting, updating, marks, env = [], [], [], [], Points(copies, device)

    def after_update(state: rl.State) -> None:
        updating.append(_now(device) - marks[-1])
        policy, obs, began = state.agent.bundle.models["policy"], env.reset()[0], _now(device)
        with torch.no_grad():
            for _ in range(LENGTH):
                mean, log_std = policy(obs).chunk(2, 1)
                obs = env.step((mean + log_std.exp() * torch.randn_like(mean)).clamp(-1, 1))[0]
        marks.append(_now(device))
        bare.append(marks[-1] - began)

    def on_sample(state: rl.State) -> None:
        if state.signature == "train":
            marks.append(_now(device))
            collecting.extend([marks[-1] - marks[-2]] if len(marks) > 1 else [])

    rows = copies * LENGTH
    sizes = {"rollout_length": LENGTH, "batchsize": rows // 32, "ppo_epochs": 1, "epoch_size": rows * ROLLOUTS}
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        opt = rl.parse_options(flags, optim="ppo", maxepoch=1, episodes=1, device=device, out=out, **sizes)
        sources = {"train": Points(copies, device), "test": Points(1, device)}
        table = {"forward_model_generator": lambda _, part: sources[part], "onSample": on_sample}
        rl.run_rl(rl.make_agent(env, opt), table | {"onUpdate": after_update}, opt)
    return median(bare), median(collecting), median(collecting) + median(updating[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--copies", type=int, default=4096)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--baseline", help="the folder of another version of Moyo, to be timed too")
    parser.add_argument("--row", help=argparse.SUPPRESS)
    args, flags = parser.parse_known_args()
    if not args.row:
        print("| version | collecting, as a multiple of the bare loop | PPO, steps/s |\n|---|---|---|")
    for name, flag in {args.row: "--no-compile"}.items() if args.row else ROWS.items():
        bare, collecting, whole = ppo(args.copies, args.device, [*flags, flag])
        print(f"| {name} | {collecting / bare:.2f} | {args.copies * LENGTH / whole:,.0f} |", flush=True)
    if args.baseline and not args.row:
        command = [sys.executable, *sys.argv, "--row", "the baseline"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": args.baseline}, check=True)


if __name__ == "__main__":
    main()
