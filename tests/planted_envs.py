"""A small task, and forms of it with one fault each."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Stay near a goal for 20 steps."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-2, 2, (2,))
    made = steps = 0

    def __init__(self, pay=1.0):
        self.pay, self.pace, self.level = pay, 0.1, 0
        Walk.made += 1

    def first(self):
        return self.np_random.uniform(-0.5, 0.5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.first(), 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.x, self.t / 20], np.float32)

    def push(self, action):
        return self.pace * action.mean()

    def step(self, action):
        Walk.steps += 1
        self.x, self.t = float(np.clip(self.x + self.push(action), -1, 1)), self.t + 1
        reward = self.pay * (1 - abs(self.x - self.level / 100))
        return self.observe(), reward, self.t == 20, False, {"pay": self.pay, "t": self.t}

    def level_up(self, by=1):
        self.level += by
        return self.level


class Frozen(Walk):
    def observe(self):
        return np.zeros(2, np.float32)


class Outside(Walk):
    def observe(self):
        return np.array([self.x, self.t], np.float32)


class Huge(Outside):
    observation_space = spaces.Box(-1e6, 1e6, (2,))

    def observe(self):
        return 5000 * super().observe()


class Unseeded(Walk):
    def first(self):
        return np.random.default_rng().uniform(-0.5, 0.5)


class Identical(Walk):
    def first(self):
        return 0.3


class Deaf(Walk):
    def push(self, action):
        return self.np_random.normal(0, 0.1)


class HalfDeaf(Walk):
    def push(self, action):
        return self.pace * action[0]


class Unpaid(Walk):
    def __init__(self):
        super().__init__(pay=0.0)


class CutOff(Walk):
    def step(self, action):
        obs, reward, is_over, _, info = super().step(action)
        return obs, reward, False, is_over, info


class Broken(Walk):
    def observe(self):
        return np.array([self.x, np.nan if self.t == 7 else 0], np.float32)


class Sensed(Walk):
    observation_space = spaces.Dict({"sensor": spaces.Box(-9, 9, (1,)), "truth": Walk.observation_space})

    def observe(self):
        return {"sensor": np.array([self.x + self.np_random.normal(0, 0.1)], np.float32), "truth": super().observe()}


def homeward(obs):
    return np.full(2, -10 * obs[0])
