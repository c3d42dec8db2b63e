"""A battery that earns most by charging when power is cheap, and the logs of its controllers."""

import csv
from pathlib import Path

import gymnasium as gym
import numpy as np

from framework.cli import main

HOURS = 12
HEADER = ["day", "price", "charge", "power", "euros"]
COLUMNS = ["--episode_column", "day", "--action_columns", "power", "--reward_column", "euros"]


class Battery(gym.Env):
    def __init__(self, discrete=False):
        self.observation_space = gym.spaces.Box(0, 2, (2,))
        self.action_space = gym.spaces.Discrete(3, start=-1) if discrete else gym.spaces.Box(-1, 1, (1,))

    def _seen(self):
        self.price = round(self.np_random.uniform(0, 2), 2)
        return np.array([self.price, self.charge], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.charge, self.hour = 0.0, 0
        return self._seen(), {}

    def step(self, action):
        taken = float(np.clip(np.ravel(action)[0], -self.charge, 2 - self.charge))
        cost, self.charge, self.hour = taken * self.price, round(self.charge + taken, 4), self.hour + 1
        return self._seen(), -cost, False, self.hour == HOURS, {}


def rows(days=40, discrete=False, noise=1.0, seed=0):
    env, random, found = Battery(discrete), np.random.default_rng(seed), []
    for day in range(days):
        s, _ = env.reset(seed=1000 * seed + day)
        for _ in range(HOURS):
            power = float(np.clip(0.3 * (1 - s[0]) + noise * random.normal(), -1, 1))
            power = round(power) if discrete else round(power, 2)
            price, charge = env.price, env.charge
            s, euros, *_ = env.step(power)
            found.append([day, price, charge, power, round(euros, 4)])
    return found


def write(path, table, header=HEADER):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *table])
    return str(path)


def indexed(name="plant", *flags, **more):
    assert main(["index", write(f"{name}.csv", rows(**more)), "--datasource", name, *COLUMNS, *flags]) == 0
    return name
