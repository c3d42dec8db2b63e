"""Which weights become the best checkpoint, and what is said of them."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import framework as rl
from framework.io import checkpoints
from tests.helpers import lines, run_signs, same_weights
from tests.toy_envs import tiny


class Arms(gym.Env):
    """One step, which pays 1 with the arm's chance. Arm 0 is lucky in the first two episodes that it is tried in."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, chances, luck):
        self.chances, self.luck = chances, luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.luck.pop() if action == 0 and self.luck else self.np_random.random() < self.chances[action]
        return np.zeros(1, np.float32), float(reward), True, False, {}


def play_arms(chances, **options):
    """The first epoch pulls arm 0, and the second arm 1."""

    def choose(state):
        state.agent.bundle.models["policy"].bias.data = torch.eye(2)[state.epoch - 1]

    opt = tiny("policy_gradient", alpha=0, total_steps=1600, epoch_size=800, batchsize=400, out="run", **options)
    agent, luck = rl.Agent(rl.Bundle({"policy": nn.Linear(1, 2)}), opt), [9, 9]
    make = {"forward_model_generator": lambda _, partition: Arms(chances, luck if partition == "test" else [])}
    state = rl.run_rl(agent, [make, {"onStartEpoch": choose}])
    return state, checkpoints.load("run", "selection")["selection"]["epoch"]


@pytest.mark.parametrize(("chances", "epoch"), [((0.3, 0.7), 2), ((0.5, 0.5), 2), ((0.7, 0.3), 1)])
def test_luck_in_a_test_pass_decides_neither_the_best_nor_its_figure(chances, epoch):
    state, chosen = play_arms(chances)
    assert lines("run")[0]["test"]["return"] == 9
    assert (chosen, state.best) == (epoch, pytest.approx(chances[epoch - 1], abs=0.1))
    assert state.agent.predict(np.zeros(1)) == 1  # the agent in hand stays the last
    assert play_arms(chances, resume=True)[0].best == state.best


def test_a_tie_goes_to_the_later_weights():
    run_signs(out="run", alpha=0, maxepoch=3)
    assert checkpoints.load("run", "selection")["selection"]["epoch"] == 3


def test_a_fine_tune_that_only_gets_worse_leaves_the_starting_weights_as_best(capsys):
    def train(*tables, **options):
        return rl.train(tiny("ppo", env="tests.toy_envs:Match", env_kwargs={"kind": "discrete"}, **options), *tables)

    def spoil(state):
        for weight in state.agent.bundle.parameters():
            weight.data.zero_()

    train(out="first", total_steps=640, alpha=0.03)
    state = train({"onUpdate": spoil}, out="second", init_from="first")
    assert state.best > state.test_errs["return"]
    assert same_weights(*(rl.load_agent(run).bundle.models["policy"] for run in ("first", "second")))
    assert "No epoch has beaten the starting weights" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:.*max_episode_steps")
def test_a_capped_test_pass_says_so(monkeypatch, capsys):
    class Endless(Arms):
        def step(self, action):
            return np.zeros(1, np.float32), 1.0, False, False, {}

    for module in ("acting.collector", "streams.episodes"):
        monkeypatch.setattr(f"framework.{module}.ENDLESS_EPISODE", 20)
    agent = rl.make_agent(Endless((), []), tiny("ppo"))
    rl.run_rl(agent, {"forward_model_generator": lambda *_: Endless((), [])})
    assert capsys.readouterr().out.count("(episodes cut at 20 steps") == 2


def test_a_new_budget_says_what_becomes_of_the_rate_and_takes_a_new_one(capsys):
    run_signs(out="run", schedule="linear", alpha=0.1)
    run_signs(out="run", schedule="linear", alpha=0.1, resume=True, maxepoch=4)
    assert "from 0.0001 to 0.05" in capsys.readouterr().out
    with pytest.raises(rl.UsageError, match="give a new budget with it"):
        run_signs(out="run", resume=True, maxepoch=4, alpha=0.01)
    rates = []
    table = {"onUpdate": lambda state: rates.append(state.agent.get_lr("policy"))}
    run_signs(table, out="run", resume=True, maxepoch=8, alpha=0.01)
    assert 0.004 < max(rates) <= 0.005
