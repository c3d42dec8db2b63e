"""Seconds to solve a task, with our defaults, our recipes, and Stable-Baselines3 with RL Zoo's settings.

A task is solved at the first test whose 20 greedy episodes reach the goal on average. Both libraries are tested at
the same steps, and neither the tests nor the imports are timed. A run that ends unsolved counts as endless.
Needs the extra `bench`.

python benchmarks/solve.py [--only RULE...] [--seeds 5] [--no_peer] [--defaults] [-- flags of moyo train]
"""

import argparse
import contextlib
import io
import math
import tempfile
import time
from statistics import median

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from zoo import TASKS, fresh_process

import framework as rl
from framework.tasks import jobs

EPISODES = 20
TEST_EVERY = {"ppo": 2048, "dqn": 1024, "sac": 500, "td3": 500}  # steps


def moyo(rule: str, seed: int, threads: int, more: list[str]) -> tuple[float, int]:
    torch.set_num_threads(threads)
    task, epochs = TASKS[rule], []
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        tests = {"epoch_size": TEST_EVERY[rule], "episodes": EPISODES, "stop_at": task.goal}
        opt = rl.parse_options(
            more, env=task.env, optim=rule, seed=seed, device="cpu", out=out, progress=False, **tests
        )
        state = jobs.train(opt, {"onEndEpoch": lambda state: epochs.append(state.times.data + state.times.update)})
    return sum(epochs) if state.test_errs["return"] >= task.goal else math.inf, state.samples


class UntilSolved(BaseCallback):
    def __init__(self, rule: str, seed: int) -> None:
        super().__init__()
        self.task, self.every, self.seed = TASKS[rule], TEST_EVERY[rule], seed
        self.envs, self.solved, self.tested_at = make_vec_env(self.task.env, EPISODES), False, 0
        self.seconds, self.since = 0.0, time.perf_counter()

    def _on_step(self) -> bool:
        if self.num_timesteps > self.tested_at + self.every:  # one step on, so that the update is in
            self.seconds, self.tested_at = self.seconds + time.perf_counter() - self.since, self.tested_at + self.every
            self.envs.seed(1000 + self.seed)
            self.solved = evaluate_policy(self.model, self.envs, EPISODES)[0] >= self.task.goal
            self.since = time.perf_counter()
        return not self.solved


def stable_baselines3(rule: str, seed: int, threads: int, more: list[str]) -> tuple[float, int]:
    torch.set_num_threads(threads)
    task = TASKS[rule]
    model = task.peer(task.env, device="cpu", seed=seed)
    model.learn(task.budget, watch := UntilSolved(rule, seed))
    return watch.seconds if watch.solved else math.inf, watch.tested_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="Moyo's torch threads")
    parser.add_argument("--peer_threads", type=int, nargs=4, default=[1, 1, 2, 2], help="for ppo, dqn, sac and td3")
    parser.add_argument("--no_peer", action="store_true")
    parser.add_argument("--defaults", action="store_true", help="leave out the recipes")
    parser.add_argument("flags", nargs="*")
    args = parser.parse_args()
    with fresh_process() as ours, fresh_process() as theirs:
        for rule in args.only:
            recipe = ["--recipe", f"{TASKS[rule].env.partition('-')[0].lower()}-{rule}"]
            runs = {"defaults": (ours, moyo, args.threads, args.flags)}
            if not args.defaults:
                runs["recipe"] = ours, moyo, args.threads, [*recipe, *args.flags]
            if not args.no_peer:
                runs["peer"] = theirs, stable_baselines3, args.peer_threads[list(TASKS).index(rule)], []
            found = {name: [] for name in runs}
            for seed in range(args.first_seed, args.first_seed + args.seeds):
                for name, (process, train, threads, flags) in runs.items():
                    found[name].append(process.submit(train, rule, seed, threads, flags).result())
            medians = {name: median(seconds for seconds, _ in found[name]) for name in runs}
            for name, middle in medians.items():
                each = ", ".join(f"{seconds:.1f} s ({steps:,})" for seconds, steps in found[name])
                lead = "" if args.no_peer or name == "peer" else f", {medians['peer'] / middle:.1f} times as fast"
                print(f"{rule} {name}: median {middle:.1f} s{lead}; by seed, with steps: {each}", flush=True)


if __name__ == "__main__":
    main()
