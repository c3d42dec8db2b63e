"""From CSV logs of mixed quality to a policy, and how well its return is estimated.

It needs the extras `logs` and `bench`. A simulator writes the logs and judges, and the runs never see it.
Finished work is kept in --out.

python benchmarks/logs.py [--only WORD...] [--seeds 0 1 2] [--rules RULE...] [--out runs/logs] [flags of moyo train]
"""

import argparse
import csv
import json
import time
from functools import cache, partial
from pathlib import Path
from statistics import mean, median
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import torch

import framework as rl
from framework.cli import index
from framework.estimation.estimator import Estimator
from framework.tasks.task import task_of

# The steps of the PPO run whose stages are the controllers, and the rows of a log.
TASKS = {
    "CartPole-v1": (16_000, 20_000),
    "LunarLander-v3": (500_000, 60_000),
    "Pendulum-v1": (200_000, 20_000),
    "Hopper-v5": (600_000, 100_000),
}
STAGES, EPISODES, FRESH_SEED = 6, 30, 1000
RANDOM_SHARE, NOISE = 0.15, 0.15  # of discrete actions; of the half range of continuous ones


def kept(path: Path, work: Any) -> Any:
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def true_return(policy: Any, env: str) -> float:
    return rl.evaluate(policy, env, episodes=EPISODES, seed=FRESH_SEED).mean


def stages(env: str, folder: Path) -> dict[str, float]:
    """Checkpoints whose returns are spread evenly, with their true returns."""
    steps, teacher = TASKS[env][0], folder / "teacher"
    options = {"total_steps": steps, "epoch_size": steps // 25, "keep_every": 1, "seed": 100, "compile": False}
    rl.train(rl.parse_options([], env=env, optim="ppo", out=str(teacher), resume=True, quiet=True, **options))
    lines = map(json.loads, (teacher / "metrics.jsonl").read_text().splitlines())
    left = {f"teacher/epoch-{line['epoch']:04}.safetensors": line["test"]["return"] for line in lines}
    chosen = []
    for goal in np.linspace(min(left.values()), max(left.values()), STAGES):
        chosen.append(min(left, key=lambda name: abs(left[name] - goal)))
        del left[chosen[-1]]
    return {name: true_return(folder / name, env) for name in chosen}


def write_log(env_id: str, controllers: list[rl.Agent], path: Path, seed: int) -> float:
    """The controllers take turns, with noise. It returns the mean return."""
    env, random, returns, rows = gym.make(env_id), np.random.default_rng(seed), [], 0
    space: Any = env.action_space
    with path.open("w", newline="") as file:
        out = csv.writer(file)
        names = [*(f"s{n}" for n in range(env.observation_space.shape[0])), *action_names(env_id)]
        out.writerow(["episode", *names, "reward", "terminated"])
        while rows < TASKS[env_id][1]:
            controller, (s, _) = controllers[len(returns) % STAGES], env.reset(seed=int(random.integers(2**31)))
            total, ended = 0.0, False
            while not ended:
                a = controller.predict(s)
                if space.shape:
                    a = (a + random.normal(0, NOISE * space.high)).clip(space.low, space.high)
                elif random.random() < RANDOM_SHARE:
                    a = random.integers(space.n)
                s_next, r, terminated, truncated, _ = env.step(a)
                out.writerow([len(returns), *s, *np.ravel(a), r, int(terminated)])
                s, total, ended, rows = s_next, total + float(r), terminated or truncated, rows + 1
            returns.append(total)
    return mean(returns)


def action_names(env: str) -> list[str]:
    return [f"a{n}" for n in range(int(np.prod(gym.make(env).action_space.shape)))]


def train(env: str, folder: Path, rule: str, seed: int, more: list[str], out: Path) -> dict[str, float]:
    began = time.perf_counter()
    data = {"datasource": f"log{seed}", "dataset_dir": str(folder)}
    state = rl.train(rl.parse_options(more, optim=rule, seed=seed, out=str(out), resume=True, quiet=True, **data))
    lines = [json.loads(line)["test"] for line in (out / "metrics.jsonl").read_text().splitlines()]
    test = next((line for line in lines if line.get("estimated_return") == state.best), {})
    return {**test, "seconds": time.perf_counter() - began, "true": true_return(out, env)}


def estimator_of(folder: Path, seed: int) -> Estimator:
    opt = rl.parse_options([], datasource=f"log{seed}", dataset_dir=str(folder))
    task: Any = task_of(opt)
    agent = task.new_agent(opt)
    return Estimator(task.episodes(agent), agent.actor.action_space)


def estimates(controllers: list[rl.Agent], estimator: Estimator) -> list[list[float]]:
    """For each controller without its noise: the estimate and the ends of its interval."""
    return [list(estimator.estimate(lambda s, each=each: estimator.encode(each.predict(s)))) for each in controllers]


def trial(env: str, folder: Path, truth: dict[str, float], seed: int, rules: list[str], more: list[str]) -> dict:
    controllers, log = [rl.load_agent(folder / name) for name in truth], folder / f"log{seed}.csv"
    found = {"log": kept(log.with_suffix(".json"), lambda: write_log(env, controllers, log, seed))}
    if not (folder / f"log{seed}_train.h5").exists():
        columns = ["--episode_column", "episode", "--reward_column", "reward", "--action_columns", *action_names(env)]
        index.run([str(log), "--datasource", f"log{seed}", "--dataset_dir", str(folder), *columns])
    estimator = cache(partial(estimator_of, folder, seed))
    for rule in rules:
        out = folder / "_".join([rule, str(seed), *more])
        if rule != "td3" or gym.make(env).action_space.shape:
            with mock.patch("framework.streams.estimates.Estimator", lambda *_: estimator()):  # each would fit the same
                found[rule] = kept(Path(f"{out}.json"), partial(train, env, folder, rule, seed, more, out))
    return found | {"stages": kept(folder / f"stages{seed}.json", lambda: estimates(controllers, estimator()))}


def report(env: str, trials: list[dict], truth: list[float], span: float, rules: list[str]) -> None:
    print(f"{env}: the log earns {median(each['log'] for each in trials):,.0f}, its best controller {max(truth):,.0f}")
    for rule in [rule for rule in rules if rule in trials[0]]:
        runs = [each[rule] for each in trials]
        judged = [run for run in runs if "estimated_return" in run]
        errors = [abs(run["estimated_return"] - run["true"]) / span for run in judged]
        held = sum(run["estimated_return_low"] <= run["true"] <= run["estimated_return_high"] for run in judged)
        returns, off = [round(run["true"]) for run in runs], ", ".join(f"{error:.0%}" for error in errors)
        print(f"  {rule}: {median(returns):,} of {returns} in {median(run['seconds'] for run in runs):.0f} s")
        print(f"    its estimates are off by {off}, and {held} of {len(judged)} intervals hold")
    figures = np.array([each["stages"] for each in trials])  # [seed, stage, figure]
    spearman = [np.corrcoef(np.argsort(np.argsort([row, truth])))[0, 1] for row in figures[..., 0]]
    errors, holds = np.abs(figures[..., 0] - truth) / span, (figures[..., 1] <= truth) & (truth <= figures[..., 2])
    print(
        f"  the six: Spearman {median(spearman):.2f} of {np.round(spearman, 2)}; off by {np.median(errors):.0%} "
        f"in the median and {errors.max():.0%} at most; {holds.sum()} of {holds.size} intervals hold",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the tasks that contain one of these")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rules", nargs="*", default=["iql", "supervised", "td3"])
    parser.add_argument("--out", type=Path, default=Path("runs/logs"))
    args, more = parser.parse_known_args()
    torch.set_num_threads(1)
    for env in [env for env in TASKS if any(word in env for word in args.only)]:
        (folder := args.out / env).mkdir(parents=True, exist_ok=True)
        truth = kept(folder / "stages.json", lambda env=env, folder=folder: stages(env, folder))
        span = max(truth.values()) - kept(folder / "random.json", lambda env=env: true_return("random", env))
        trials = [trial(env, folder, truth, seed, args.rules, more) for seed in args.seeds]
        report(env, trials, list(truth.values()), span, args.rules)


if __name__ == "__main__":
    main()
