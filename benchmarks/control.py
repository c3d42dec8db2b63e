"""Trains each rule with its recipe for a task, or else its defaults, and plays new episodes with its best checkpoint.

python benchmarks/control.py [--only WORD...] [--seeds 5] [--jobs 2] [-- flags of moyo train]
"""

import argparse
import contextlib
import io
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import torch

import framework as rl
from framework.comm.rendezvous import JOB
from framework.tasks import jobs

EPISODES, FRESH_SEEDS = 50, 1000
BREAKOUT = ["--env", "minatar.gym:BaseEnv", "--env_kwargs", '{"game": "breakout", "use_minimal_action_set": true}']
CASES = [  # the task, the rule, the return to reach
    *(
        ("CartPole-v1", rule, 475)
        for rule in ("q_learning", "double_q_learning", "policy_gradient", "actor_critic", "ppo", "impala", "a3c")
    ),
    *(("Acrobot-v1", rule, -100) for rule in ("double_q_learning", "ppo")),
    *(("Pendulum-v1", rule, -200) for rule in ("ppo", "ddpg", "td3", "sac")),
    ("Pendulum-v1", "cacla", -300),
    ("Breakout", "ppo", 5),  # needs the extra `bench`
]
RECIPES = {
    ("CartPole-v1", "q_learning"): "cartpole-dqn",
    ("CartPole-v1", "double_q_learning"): "cartpole-double-dqn",
    ("CartPole-v1", "ppo"): "cartpole-ppo",
    **{("Pendulum-v1", rule): f"pendulum-{rule}" for rule in ("ppo", "ddpg", "td3", "sac", "cacla")},
    ("Breakout", "ppo"): "minatar",
}


def trial(task: str, rule: str, seed: int, more: list[str]) -> tuple[float, int, float]:
    torch.set_num_threads(1)
    where = BREAKOUT if task == "Breakout" else ["--env", task]
    recipe = ["--recipe", RECIPES[task, rule]] if (task, rule) in RECIPES else []
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        flags = [*where, *recipe, "--optim", rule, "--seed", str(seed), "--out", out, "--no-progress", *more]
        opt = rl.parse_options(flags)
        opt.command_line = [sys.executable, "-m", "framework.run", *flags]  # what --nGPU runs for the other ranks
        state = jobs.train(opt)
        seconds = state.seconds
        JOB.end()
        fresh = {"env": opt.env, "episodes": EPISODES, "seed": FRESH_SEEDS + seed, "progress": False}
        return jobs.evaluate_checkpoint(out, fresh).test_errs["return"], state.samples, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[], help="tasks, rules or TASK/RULE pairs")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, one core each")
    parser.add_argument("flags", nargs="*")
    args = parser.parse_args()
    cases = [case for case in CASES if not args.only or {case[0], case[1], f"{case[0]}/{case[1]}"} & set(args.only)]
    print("| task | rule | steps | goal | return by seed | reached | seconds a run |\n|---|---|---|---|---|---|---|")
    missed = 0
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = [[pool.submit(trial, *case[:2], seed, args.flags) for seed in range(args.seeds)] for case in cases]
        for (task, rule, goal), futures in zip(cases, runs, strict=True):
            returns, steps, seconds = zip(*(future.result() for future in futures), strict=True)
            reached = sum(value >= goal for value in returns)
            missed += reached < 0.8 * args.seeds
            cells = [
                f"`{rule}`",
                f"{round(min(steps), -3):,}",
                goal,
                ", ".join(f"{value:.0f}" for value in returns),
            ]
            print(
                f"| {task}",
                *cells,
                f"{reached}/{args.seeds}",
                f"{sum(seconds) / args.seeds:.0f} |",
                sep=" | ",
                flush=True,
            )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
