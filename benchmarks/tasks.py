"""What each rule learns with no flag but its task and budget: the median of three seeds, on 100 fresh episodes.

Finished runs are kept in --out, so a benchmark that was cut off goes on. Needs the extra `bench`.

python benchmarks/tasks.py [--only WORD...] [--seeds 0 1 2] [--out runs/tasks] [--picture F.png] [flags of moyo train]
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

EPISODES, FRESH_SEED = 100, 1000
TASKS = [  # the rule with its flags, the environment, and the steps
    ("double_q_learning", "CartPole-v1", 60_000),
    ("double_q_learning", "Acrobot-v1", 100_000),
    ("double_q_learning", "MountainCar-v0", 120_000),
    ("double_q_learning", "LunarLander-v3", 100_000),
    ("ppo", "CartPole-v1", 80_000),
    ("ppo", "LunarLander-v3", 500_000),
    ("ppo", "Pendulum-v1", 200_000),
    ("ppo", "HalfCheetah-v5", 300_000),
    ("sac", "Pendulum-v1", 10_000),
    ("sac", "MountainCarContinuous-v0", 50_000),
    ("sac", "LunarLanderContinuous-v3", 100_000),
    ("sac", "Hopper-v5", 100_000),
    ("sac", "Walker2d-v5", 100_000),
    ("sac", "HalfCheetah-v5", 100_000),
    ("sac", "Reacher-v5", 20_000),
    ("ppo", "InvertedDoublePendulum-v5", 200_000),
    ("ppo --recurrent gru", "task_envs:cartpole_without_velocities", 150_000),
    ("ppo --recurrent gru", "task_envs:Cue", 150_000),
    ("double_q_learning --her", "task_envs:Bits", 100_000),
    ("double_q_learning", "task_envs:Bits", 100_000),
    ("sac --her", "FetchReach-v4", 20_000),
    ("ppo", "mpe2.simple_spread_v4:parallel_env", 500_000),
    # in other units
    ("double_q_learning", "task_envs:rescaled_cartpole", 60_000),
    ("ppo", "task_envs:rescaled_cartpole", 80_000),
    ("sac", "task_envs:rescaled_pendulum", 10_000),
    # never used for tuning
    ("double_q_learning", "Taxi-v4", 100_000),
]
BY_SUCCESS = ("task_envs:Bits", "FetchReach-v4")


def moyo(*words: Any) -> dict[str, Any]:
    path = os.pathsep.join(filter(None, [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "framework", *map(str, words), "--json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    for line in done.stderr.splitlines():
        if line.startswith("moyo: warning"):
            print(f"{' '.join(command[3:8])}: {line}", flush=True)
    return json.loads(done.stdout)


def score(rule: str, env: str, steps: int, seed: int, folder: Path, more: list[str]) -> float:
    if not (kept := folder / "fresh.json").exists():
        task = "--env", env, "--optim", *rule.split(), "--total_steps", steps
        moyo("train", *task, "--seed", seed, "--out", folder, "--resume", *more)
        fresh = (
            "--episodes",
            EPISODES,
            "--seed",
            FRESH_SEED + seed,
            *["--info_keys", "is_success"] * (env in BY_SUCCESS),
        )
        kept.write_text(json.dumps(moyo("evaluate", folder, "--env", env, *fresh)))
    return json.loads(kept.read_text())["is_success" if env in BY_SUCCESS else "return"]


def random_spread() -> float:
    """The return of uniformly random agents in simple_spread, as the mean over the agents."""
    from mpe2.simple_spread_v4 import parallel_env

    env, total = parallel_env(), 0.0
    for episode in range(EPISODES):
        env.reset(seed=FRESH_SEED + episode)
        random = Random(episode)
        while env.agents:
            actions = {agent: random.randrange(env.action_space(agent).n) for agent in env.agents}
            total += mean(env.step(actions)[1].values())
    return total / EPISODES


def rounded(value: float) -> str:
    """Four significant digits, without an exponent."""
    return f"{float(f'{value:.4g}'):,g}"


def draw(curves: dict[str, list[Path]], file: Path) -> None:
    """A panel for each task, with the return of each seed's evaluations."""
    from matplotlib.figure import Figure

    rows = -(-len(curves) // 4)
    figure = Figure((12, 2.3 * rows), layout="constrained")
    for place, (title, folders) in enumerate(curves.items()):
        panel = figure.add_subplot(rows, 4, place + 1, xlabel="thousands of steps")
        panel.set_title(title, fontsize=9)
        for folder in folders:
            lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
            panel.plot([line["samples"] / 1000 for line in lines], [line["test"]["return"] for line in lines], lw=1)
    figure.supylabel("return")
    figure.savefig(file, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows that contain one of these")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/tasks"))
    parser.add_argument("--picture", type=Path, help="draw the learning curves into this file")
    args, more = parser.parse_known_args()
    curves = {}
    print("| rule | task | steps | median | each seed |\n|---|---|---|---|---|")
    for rule, env, steps in TASKS:
        if any(word in f"{rule} {env}" for word in args.only):
            name = "_".join([*rule.split(), env.replace(":", "."), *more])
            folders = curves[f"{rule}\n{env}"] = [args.out / f"{name}_{seed}" for seed in args.seeds]
            scores = [score(rule, env, steps, *run, more) for run in zip(args.seeds, folders, strict=True)]
            each = ", ".join(map(rounded, scores))
            print(f"| `{rule}` | {env} | {steps:,} | {rounded(median(scores))} | {each} |", flush=True)
            if "simple_spread" in env:
                print(f"| random actions | {env} | | {rounded(random_spread())} | |", flush=True)
    if args.picture:
        draw(curves, args.picture)


if __name__ == "__main__":
    main()
