"""From recorded episodes to a policy: cloning, TD3+BC, and online training from a clone. Needs the extra `minari`.

python benchmarks/offline.py [--seeds 3]
"""

import argparse
import contextlib
import io
import math
import os
import tempfile
from statistics import mean
from typing import Any

import torch

import framework as rl
from framework.tasks import jobs

FRESH = {"episodes": 50, "seed": 1000}  # episodes that chose no checkpoint, and were not recorded


def train(seed: int, **options: Any) -> rl.State:
    return rl.train(rl.parse_options([], seed=seed, progress=False, device="cpu", **options))


def score(checkpoint: Any, **changes: Any) -> float:
    return jobs.evaluate_checkpoint(checkpoint, changes or FRESH).test_errs["return"]


def steps_to(goal: float, seed: int, **options: Any) -> float:
    state = train(seed, stop_at=goal, episodes=50, **options)
    return state.samples if state.test_errs["return"] >= goal else math.inf


def trial(seed: int) -> dict[str, float]:
    found = {}
    score(train(seed, env="CartPole-v1", recipe="cartpole-ppo").out, episodes=20, seed=500, record="expert-v0")
    found["CartPole: clone of 20 expert episodes"] = score(train(seed, minari=["expert-v0"]).out)

    teacher = train(
        seed, env="Pendulum-v1", recipe="pendulum-sac", hidden_sizes=(64, 64), epoch_size=500, keep_every=1
    ).out
    stages = {"poor-v0": "epoch-0001", "fair-v0": "epoch-0004", "good-v0": "best"}
    returns = [
        score(teacher / f"{stage}.safetensors", episodes=30, seed=500 + number, record=name)
        for number, (name, stage) in enumerate(stages.items())
    ]
    found["Pendulum: mean of 90 mixed episodes"] = mean(returns)
    found["Pendulum: clone of them"] = score(train(seed, minari=list(stages)).out)
    found["Pendulum: TD3+BC on them"] = score(train(seed, minari=list(stages), optim="td3").out)

    # So few episodes that a clone of them is seldom at the goal already.
    score(teacher, episodes=3, seed=600, record="few-v0")
    for rule, steps in {"ppo": 2048, "td3": 500}.items():
        clone = train(seed, minari=["few-v0"], clone_for=rule).out
        online = {"env": "Pendulum-v1", "recipe": f"pendulum-{rule}", "epoch_size": steps}
        found[f"Pendulum: clone of 3 good episodes, for `{rule}`"] = score(clone)
        found[f"`{rule}` from it: steps to −200"] = steps_to(-200, seed, init_from=clone, critic_warmup=steps, **online)
        found[f"`{rule}` from scratch"] = steps_to(-200, seed, **online)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    torch.set_num_threads(1)
    trials = []
    for seed in range(parser.parse_args().seeds):
        with tempfile.TemporaryDirectory() as home, contextlib.chdir(home), contextlib.redirect_stdout(io.StringIO()):
            os.environ["MINARI_DATASETS_PATH"] = f"{home}/minari"
            trials.append(trial(seed))
    print("| figure | by seed |\n|---|---|")
    for name in trials[0]:
        print(f"| {name} | {'; '.join(f'{found[name]:,.0f}' for found in trials)} |")


if __name__ == "__main__":
    main()
