"""Is the best checkpoint as good as the last, and is its reported figure honest? Each plays 1,000 fresh episodes."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import framework as rl

EPISODES, FIRST_SEED = 1000, 10**6


def worth(checkpoint: Path, name: str) -> float:
    agent, env, total = rl.load_agent(checkpoint, device="cpu"), gym.make(name), 0.0
    actions: dict[int, int] = {}  # the observations are few, and the policy is greedy
    for seed in range(FIRST_SEED, FIRST_SEED + EPISODES):
        (obs, info), over = env.reset(seed=seed), False
        while not over:
            if obs not in actions:
                actions[obs] = int(agent.predict(obs, info.get("action_mask")))
            obs, reward, terminated, truncated, info = env.step(actions[obs])
            total, over = total + float(reward), terminated or truncated
    return total / EPISODES


def trial(name: str, rule: str, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        state = rl.train(
            rl.parse_options([], env=name, optim=rule, gamma=0.99, seed=seed, device="cpu", out=out, progress=False)
        )
        return [state.best or 0.0, *(worth(Path(out, f"{kind}.safetensors"), name) for kind in ("best", "last"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=["FrozenLake-v1", "Taxi-v4"])
    parser.add_argument("--optim", default="ppo")
    parser.add_argument("--seeds", type=int, default=5)
    opt = parser.parse_args()
    line = "reported {:.3f}  best {:.3f}  last {:.3f}"
    for name in opt.envs:
        rows = []
        for seed in range(opt.seeds):
            rows.append(trial(name, opt.optim, seed))
            print(f"{name} seed {seed}: {line.format(*rows[-1])}", flush=True)
        print(f"{name} mean: {line.format(*np.mean(rows, 0))}", flush=True)


if __name__ == "__main__":
    main()
