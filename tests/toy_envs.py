import os
import signal
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

import framework as rl
from tests.helpers import same_weights

DISCRETE_RULES = ["q_learning", "double_q_learning", "policy_gradient", "actor_critic", "ppo"]
BOX_RULES = ["policy_gradient", "actor_critic", "ppo", "ddpg", "td3", "sac", "cacla", "iql"]
SYNCHRONOUS_RULES = list(dict.fromkeys([*DISCRETE_RULES, *BOX_RULES]))
REPLAY_RULES = ["q_learning", "double_q_learning", "ddpg", "td3", "sac", "cacla", "iql"]


def tiny(rule, **options):
    """Options for a run of a fraction of a second."""
    small = {"total_steps": 96, "epoch_size": 48, "episodes": 2, "num_forward_models": 2, "hidden_sizes": (16,)}
    if rule in REPLAY_RULES:
        small |= {"warmup": 16, "batchsize": 8, "opt_interval": 8}
    else:
        small |= {"batchsize": 16} if rule == "policy_gradient" else {"rollout_length": 8}
    return rl.parse_options([], optim=rule, **{"device": "cpu", **small, **options})


def run(make, rule, *tables, optim=None, **options):
    opt = tiny(rule, **options)
    agent = rl.make_agent(make(), opt, optim=optim)
    return rl.run_rl(agent, [{"forward_model_generator": lambda context, partition: make()}, *tables], opt)


def samples_of(make, rule, **options):
    seen = []
    run(make, rule, {"onUpdate": lambda state: seen.append(state.sample)}, **options)
    return seen


class Counting(gym.Env):
    """Observes [step, episode's tag]. An episode has 2 to 4 steps; its length decides how it ends."""

    metadata = {"render_modes": ["rgb_array"]}
    observation_space = spaces.Box(0, 10**6, (2,))
    action_space = spaces.Discrete(5, start=-2)

    def __init__(self, render_mode=None, fault=None):
        self.render_mode, self.fault, self.steps = render_mode, fault, 0
        self.obs = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:] = 0, self.np_random.integers(10**6)
        return self.obs, self.info()

    def info(self):
        return {"action_mask": np.arange(5) == self.obs[0], "is_success": self.obs[0] == 3}

    def step(self, action):
        assert action == self.obs[0] - 2, "illegal action"
        self.steps += 1
        self.obs[0] += 1  # in place, as real simulators do
        length = 2 + self.obs[1] % 3
        ended = self.obs[0] == length
        result = [self.obs, float(self.obs[0]), bool(ended and length < 4), bool(ended and length > 2), self.info()]
        if self.steps == 5 and self.fault:
            if self.fault == "die":
                os._exit(1)
            place, value = FAULTS[self.fault]
            result[2:4] = False, False
            result[place] = value
        return tuple(result)

    def render(self):
        return np.full((16, 16, 3), 50 * self.obs[0], np.uint8)


def copying():
    """In SAME_STEP mode, Gymnasium resets before it copies the last observation."""
    return gym.wrappers.TransformObservation(Counting(), np.copy, None)


SOURCES = {
    "pool": Counting,
    **{mode.name: partial(SyncVectorEnv, [copying] * 3, autoreset_mode=mode) for mode in AutoresetMode},
}
FAULTS = {
    "not finite": (0, np.array([0, np.nan], np.float32)),
    "has shape": (0, np.zeros(3, np.float32)),
    "reward is": (1, float("inf")),
    "mask is empty": (4, {"action_mask": np.zeros(5, bool)}),
    "every reset and step": (4, {}),
}


class Match(gym.Env):
    """Two steps, each paying up to 1 for the action that suits the sign of the first input. The second is constant."""

    observation_space = spaces.Box(-9, 9, (2,))

    def __init__(self, kind):
        self.action_space, self.answers = {
            "discrete": (spaces.Discrete(3, start=5), [5, 7]),
            "multi": (spaces.MultiDiscrete([2, 3], start=[1, -1]), [[1, 1], [2, -1]]),
            "box": (spaces.Box(np.float32([2, -1]), np.float32([10, 0])), [[4, -0.25], [8, -0.75]]),
        }[kind]

    def look(self):
        self.side = self.np_random.integers(2)
        return np.float32([2 * self.side - 1, 7])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.look(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        miss = np.abs(np.subtract(action, self.answers[self.side]))
        box = isinstance(self.action_space, spaces.Box)
        reward = 1 - np.mean(miss / [2, 0.25] if box else miss > 0)
        return self.look(), reward, self.steps == 2, False, {}


class Noise(gym.Env):
    """Random observations of any space."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1, True, False, {}


class Walks(VectorEnv):
    """In tensors, which it reuses. Copy n observes [step, n], is paid its step, and lasts 2 + n % 3 steps."""

    single_observation_space, single_action_space = spaces.Box(0, 99, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, mode=AutoresetMode.NEXT_STEP, count=4, device="cpu"):
        self.num_envs, self.metadata, self.device = count, {"autoreset_mode": mode}, torch.device(device)

    def reset(self, *, seed=None, options=None):
        self.obs = torch.zeros(self.num_envs, 2, device=self.device)
        self.obs[:, 1] = torch.arange(self.num_envs, device=self.device)
        self.over = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        return self.obs, {}

    def step(self, actions):
        self.take(actions)
        self.obs[:, 0] = (self.obs[:, 0] + 1) * ~self.over
        reward, ended, info = self.obs[:, 0].clone(), self.obs[:, 0] == 2 + self.obs[:, 1] % 3, {}
        if self.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP:
            info = {"final_obs": self.obs.clone()}
            self.obs[:, 0] *= ~ended
        else:
            self.over = ended
        return self.obs, reward, ended & (self.obs[:, 1] > 0), ended & (self.obs[:, 1] == 0), info

    def take(self, actions):
        assert isinstance(actions, torch.Tensor)
        assert (actions.device.type, actions.shape) == (self.device.type, (self.num_envs, 1))


class Bits(gym.Env):
    """Flip one bit at a time until all equal the goal's (Andrychowicz et al. 2017)."""

    def __init__(self, size=4):
        bits = spaces.MultiBinary(size)
        self.observation_space = spaces.Dict(observation=bits, achieved_goal=bits, desired_goal=bits)
        self.action_space = spaces.Discrete(size)

    def look(self):
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.bits, self.goal), self.steps = self.np_random.integers(2, size=(2, self.action_space.n)), 0
        return self.look(), {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(-1) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.array_equal(achieved_goal, desired_goal)

    def step(self, action):
        self.bits[action] ^= 1
        self.steps += 1
        r, won = self.compute_reward(self.bits, self.goal, {}), self.compute_terminated(self.bits, self.goal, {})
        return self.look(), r, won, self.steps == len(self.bits), {"is_success": won}


def assert_resumes_exactly(make, rule, **options):
    """Of a run that is cut off in its third update."""
    whole = run(make, rule, out="whole", **options)
    cut = {"onUpdate": lambda state: state.step == 3 and signal.raise_signal(signal.SIGINT)}
    with pytest.raises(KeyboardInterrupt):
        run(make, rule, cut, out="cut", **options)
    assert same_weights(run(make, rule, out="cut", resume=True, **options).agent.bundle, whole.agent.bundle)


class Cue(gym.Env):
    """The first observation shows a sign, and only the last action is paid, for naming it."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, delay=3):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(2), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.steps += 1
        last = self.steps > self.delay
        return np.float32([0, self.steps == self.delay]), float(last and action == self.cue), last, False, {}


class Composite(gym.Env):
    """Match with all three kinds of action at once."""

    observation_space = Match.observation_space

    def __init__(self):
        self.parts = box, multi, discrete = [Match(kind) for kind in ("box", "multi", "discrete")]
        self.action_space = spaces.Dict(
            [("z", spaces.Tuple([box.action_space, multi.action_space])), ("a", discrete.action_space)]
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31))
        return [part.reset(seed=seed) for part in self.parts][-1]

    def step(self, action):
        steps = [part.step(each) for part, each in zip(self.parts, (*action["z"], action["a"]), strict=True)]
        return steps[0][0], np.mean([step[1] for step in steps]), *steps[0][2:]


class Relay:
    """In PettingZoo's parallel form. Each agent observes [its number, its steps, a sign], and is paid for the sign.

    The first plays steps 0 to 2 and terminates. The second plays 1 to 4 and is truncated. The third never plays.
    """

    possible_agents = ("first", "second", "third")

    def observation_space(self, agent):
        return spaces.Box(0, 9, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def look(self, agents):
        self.signs = {agent: self.random.integers(2) for agent in agents}
        numbers = {agent: self.possible_agents.index(agent) for agent in agents}
        obs = {agent: np.float32([n, self.time - n, self.signs[agent]]) for agent, n in numbers.items()}
        return obs, {agent: {"action_mask": np.int8([1, 1, 0])} for agent in agents}

    def reset(self, seed=None, options=None):
        self.random, self.time, self.agents = np.random.default_rng(seed), 0, ["first"]
        return self.look(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents and 2 not in actions.values()
        rewards = {agent: float(action == self.signs[agent]) for agent, action in actions.items()}
        self.time += 1
        self.agents = ["first"] * (self.time < 3) + ["second"] * (self.time < 5)
        obs, infos = self.look(dict.fromkeys([*actions, *self.agents]))
        return obs, rewards, {"first": self.time == 3}, {"second": self.time == 5}, infos

    def close(self):
        pass
