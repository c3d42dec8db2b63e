"""Whether a critic that sees the true state makes a policy with noisy sensors learn faster.

python benchmarks/actor_keys.py [--seeds 0 1 2 3 4] [flags of moyo train]
"""

import argparse
import tempfile
from functools import partial

import gymnasium as gym
import numpy as np

import framework as rl
from framework.io.intervals import interval_text

NOISE = np.array([0.4, 0.4, 2.0])  # of the cosine, the sine and the angular velocity


class NoisyPendulum(gym.ObservationWrapper):
    def __init__(self, with_truth: bool) -> None:
        super().__init__(gym.make("Pendulum-v1"))
        parts = {"sensors": gym.spaces.Box(-np.inf, np.inf, (3,))}
        self.observation_space = gym.spaces.Dict(parts | ({"truth": self.env.observation_space} if with_truth else {}))

    def observation(self, observation: np.ndarray) -> dict[str, np.ndarray]:
        seen = {"sensors": (observation + self.np_random.normal(0, NOISE)).astype(np.float32), "truth": observation}
        return {key: seen[key] for key in self.observation_space}


def curve(with_truth: bool, seed: int, flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        task = {"env": partial(NoisyPendulum, with_truth), "actor_keys": ["sensors"], "total_steps": 100_000}
        state = rl.train(rl.parse_options(flags, **task, seed=seed, out=out, quiet=True))
    return [line["test"]["return"] for line in state.history]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    args, more = parser.parse_known_args()
    noisy, true = (np.array([curve(with_truth, seed, more) for seed in args.seeds]) for with_truth in (False, True))
    for name, curves in (("noisy sensors", noisy), ("true state", true)):
        print(
            f"critic on the {name}: mean return {curves.mean():.0f} over the run, {curves[:, -1].mean():.0f} at its end"
        )
    leads = true.mean(1) - noisy.mean(1)
    print(f"The true state leads in {(leads > 0).sum()} of {len(leads)} seeds; 95% interval {interval_text(leads)}.")
