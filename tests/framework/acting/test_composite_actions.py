import csv
import json
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import framework as rl
from forward_models.protocol import ForwardModelError
from framework.acting.action_codec import codec_for
from framework.acting.distributions import Mixed
from framework.errors import UsageError
from tests.helpers import as_json
from tests.toy_envs import Composite, assert_resumes_exactly, run, tiny

PARTS = [
    spaces.Discrete(3, start=-1),
    spaces.Box(0.1, 0.3, (2, 2), np.float64),
    spaces.MultiBinary((2, 2)),
    spaces.Box(-np.inf, np.inf, ()),
    spaces.MultiDiscrete([2, 4], start=[5, 0]),
]


class Any(gym.Env):
    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, space, info=()):
        self.action_space, self.info = space, dict(info)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        return np.zeros(1, np.float32), 0.0, True, False, self.info


@pytest.mark.parametrize("parts", [PARTS, PARTS[:1], PARTS[1:2]])
@pytest.mark.parametrize("rule", ["ppo", "policy_gradient", "impala"])
def test_every_action_lies_in_the_space(rule, parts):
    space = spaces.Dict([("z", spaces.Tuple(parts)), ("a", parts[0])])
    agent = run(partial(Any, space), rule).agent
    assert space.contains(agent.predict([0.0])) and space.contains(agent.sample([0.0]))
    assert len(agent.predict(torch.zeros(3, 1))["a"]) == 3


def test_the_codec_is_its_own_inverse():
    codec = codec_for(spaces.Tuple(PARTS), torch.device("cpu"))
    action = Mixed(torch.randn(9, sum(codec.choices) + 10), 1.0, codec.choices, codec.dimensions).sample()
    torch.testing.assert_close(codec.encode(codec.decode(action)), action)


def test_the_distribution_is_the_product_of_its_parts():
    output = torch.tensor([[0.0, 1.0, 0.5, -1.0]])
    ours, action = Mixed(output, 1.0, [2], 1), torch.tensor([[1.0, 0.2]])
    choice = torch.distributions.Categorical(logits=output[:, :2])
    normal = torch.distributions.Normal(output[:, 2], output[:, 3].exp())
    torch.testing.assert_close(ours.log_prob(action), choice.log_prob(action[:, 0]) + normal.log_prob(action[:, 1]))
    torch.testing.assert_close(ours.entropy(), choice.entropy() + normal.entropy())


def test_it_learns_all_parts_and_is_written_down_and_exported(capsys):
    sizes = {"total_steps": 10_000, "epoch_size": 10_000, "num_forward_models": 16, "alpha": 1e-2, "ppo_epochs": 4}
    state = run(Composite, "ppo", **sizes)
    assert state.test_errs["return"] > 1.8
    action = rl.load_agent(state.out).predict([1, 7])
    assert (action["a"], action["z"][1].tolist()) == (7, [2, -1])
    as_json(capsys, "evaluate", state.out, "--env", "tests.toy_envs:Composite", "--csv", "steps.csv")
    assert json.loads(next(csv.DictReader(Path("steps.csv").read_text().splitlines()))["action"]).keys() == {"a", "z"}
    as_json(capsys, "export", state.out, "--onnx", "model.onnx")
    (flat,) = onnxruntime.InferenceSession("model.onnx").run(["action"], {"s": np.float32([[1, 7]])})
    np.testing.assert_allclose(flat[0], [action["a"], *np.concatenate(action["z"])], atol=1e-4)


@pytest.mark.parametrize("make", [Composite, partial(gym.vector.SyncVectorEnv, [Composite] * 2)])
def test_it_resumes_to_the_same_bits(make, graphs, capsys):
    assert_resumes_exactly(make, "ppo", rollout_length=5, ppo_epochs=2, compile=True)
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize("rule", ["q_learning", "sac"])
def test_rules_on_a_replay_buffer_refuse(rule):
    with pytest.raises(UsageError, match="Dict and Tuple actions need an algorithm such as ppo"):
        run(Composite, rule)


def test_a_mask_is_refused_and_not_ignored():
    with pytest.raises(ForwardModelError, match="masks cannot be used with Dict or Tuple"):
        run(partial(Any, spaces.Tuple(PARTS), {"action_mask": [1, 0, 1]}), "ppo")
    with pytest.raises(UsageError, match="masks cannot be used with Dict or Tuple"):
        rl.make_agent(Composite(), tiny("ppo")).predict([1, 7], mask=[True] * 8)
