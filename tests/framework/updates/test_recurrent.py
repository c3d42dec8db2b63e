from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import framework as rl
from framework.errors import UsageError
from framework.updates import on_policy
from tests.helpers import as_json, lines
from tests.toy_envs import Counting, Cue, Relay, assert_resumes_exactly, run, samples_of, tiny


class Carry(NamedTuple):
    hidden: torch.Tensor
    cell: torch.Tensor


class Own(nn.Module):
    def __init__(self, actions=2):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(2, 4), nn.Linear(4, actions)

    def initial_carry(self, batch_size):
        return Carry(torch.zeros(batch_size, 4), torch.ones(batch_size, 4))

    def forward(self, s, carry):
        carry = Carry(*self.cell(s, carry))
        return self.head(carry.hidden), carry


def own_models(opt, observation_space, action_space):
    return {"policy": Own(action_space.n), "value": nn.Sequential(nn.Linear(2, 1), nn.Flatten(0))}


KINDS = {
    "gru": {"recurrent": "gru"},
    "shared lstm": {"recurrent": "lstm", "shared_model": True},
    "own": {"model_name": f"{__name__}:own_models"},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    sizes = {"total_steps": 5000, "epoch_size": 5000, "num_forward_models": 16, "episodes": 20, "batchsize": 128}
    return run(
        Cue, "ppo", recurrent="gru", alpha=1e-2, ppo_epochs=4, out=tmp_path_factory.mktemp("cue") / "run", **sizes
    )


def test_it_recalls_a_cue(trained):
    assert trained.test_errs["return"] == 1


def test_each_episode_that_is_started_has_its_own_memory(trained):
    agent = rl.load_agent(trained.out)
    acts = [agent.start_episode() for _ in range(2)]
    for obs in ([[-1, 0], [1, 0]], [[0, 0]] * 2, [[0, 0]] * 2, [[0, 1]] * 2):
        actions = [act(each) for act, each in zip(acts, obs, strict=True)]
    assert actions == [0, 1]
    assert acts[0]([0, 1], mask=[False, True]) == 1
    with pytest.raises(UsageError, match="batch size cannot change"):
        acts[0](np.zeros((3, 2)))
    for method in (agent.predict, agent.sample, agent.value):
        with pytest.raises(UsageError, match="start_episode"):
            method([0, 1])


def test_the_value_of_a_recurrent_agent_follows_its_episode(trained):
    agent = rl.load_agent(trained.out)
    remembering, blank = agent.start_episode("value"), agent.start_episode("value")
    remembering([1, 0])
    assert remembering([0, 1]) != blank([0, 1])


def test_onnx_takes_and_gives_the_carry(trained, capsys):
    names = as_json(capsys, "export", trained.out, "--onnx", "cue.onnx")["outputs"]
    session = onnxruntime.InferenceSession("cue.onnx")
    carry = {name: np.zeros((2, 16), np.float32) for name in ("carry.policy", "carry.value")}
    for obs in ([[-1, 0], [1, 0]], [[0, 0]] * 2, [[0, 0]] * 2, [[0, 1]] * 2):
        found = dict(zip(names, session.run(None, {"s": np.float32(obs), **carry}), strict=True))
        carry = {name: found[f"next_{name}"] for name in carry}
    assert found["action"].tolist() == [0, 1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", [Cue, partial(gym.vector.SyncVectorEnv, [Cue, partial(Cue, 1)])])
def test_unrolling_a_rollout_repeats_what_the_agent_did(kind, make):
    """Nothing is learned, so each row's own carry must give what the sequence gives."""
    options = KINDS[kind] | {"normalize_obs": False, "rollout_length": 7}
    sample = samples_of(make, "ppo", alpha=1e-30, **options)[-1]
    rule = rl.make_agent(Cue(), tiny("ppo", **options)).rule
    rows = on_policy.rows_of(rule, sample)
    (one, values, _), (other, same_values, _) = (on_policy.policy_and_values(rule, rows, n) for n in (1, 7))
    assert rows["ended"].any() and not rows["ended"].all()
    torch.testing.assert_close((one.log_prob(rows["a"]), values), (other.log_prob(rows["a"]), same_values))


def test_masks_hold():
    assert lines(run(Counting, "ppo", recurrent="gru").out)[-1]["train"]["entropy"] == 0  # they leave one action


def test_the_first_pass_of_ppo_sees_the_policy_that_acted():
    state = run(Cue, "ppo", recurrent="lstm", ppo_epochs=1, sequence_length=3, normalize_obs=False, alpha=0.1)
    assert lines(state.out)[-1]["train"]["kl"] < 1e-10


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rule", ["ppo", "actor_critic"])
def test_it_resumes_to_the_same_bits(rule, kind):
    assert_resumes_exactly(Cue, rule, rollout_length=5, **KINDS[kind])


def test_it_compiles_and_serves_several_agents(graphs, capsys):
    assert_resumes_exactly(Relay, "ppo", recurrent="gru", rollout_length=4, ppo_epochs=2, compile=True)
    assert graphs and "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize("rule", ["impala", "a3c"])
def test_asynchronous_rules_train_the_memory(rule):
    options = {"recurrent": "gru"} | ({"batchsize": 16} if rule == "impala" else {})
    before, after = rl.make_agent(Cue(), tiny(rule, **options)), run(Cue, rule, **options).agent
    weights = [agent.bundle.models["policy"].memory.cell.weight_hh for agent in (before, after)]
    assert not torch.equal(*weights)


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        ("q_learning", {"recurrent": "gru"}, "ignores --recurrent, which is for"),
        ("policy_gradient", KINDS["own"], "policy_gradient cannot train the recurrent model 'policy'"),
        ("ppo", {"recurrent": "gru", "optim": lambda agent, sample: {}}, "rule of your own cannot"),
        ("ppo", {"sequence_length": 4}, "needs --recurrent"),
    ],
)
def test_what_cannot_use_a_memory_says_so(rule, options, message):
    with pytest.raises(UsageError, match=message):
        run(Cue, rule, **options)


class InPlace(Own):
    def forward(self, s, carry):
        carry.hidden.add_(1)
        return self.head(carry.hidden), carry


def writing_models(opt, observation_space, action_space):
    return own_models(opt, observation_space, action_space) | {"policy": InPlace()}


def test_a_model_may_change_its_carry_in_place():
    sample = samples_of(Cue, "ppo", model_name=f"{__name__}:writing_models")[0]
    assert sample["carry"]["policy"].hidden[:, 0, 0].tolist() == [0, 1, 2, 3] * 2
