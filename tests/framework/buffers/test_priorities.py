from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

import framework as rl
from framework.buffers.priorities import PrioritizedSampler
from framework.buffers.replay import ReplayBuffer, n_step
from framework.buffers.storage import FrameStorage
from framework.config.experience import ReplayOptions
from framework.errors import Diverged, UsageError
from tests.helpers import same_weights
from tests.toy_envs import REPLAY_RULES, Match, assert_resumes_exactly, run, samples_of, tiny


def env_for(rule):
    return partial(Match, "discrete" if "q_learning" in rule else "box")


def new_buffer(capacity):
    storage = FrameStorage(capacity, 1, spaces.Box(0, 1, (1,)), spaces.Discrete(2))
    sampler = PrioritizedSampler(storage, ReplayOptions(priority_exponent=0.5, importance_exponent=0.5))
    return ReplayBuffer(storage, sampler, partial(n_step, steps=1, gamma=1))


def add(buffer, *numbers, ended=False):
    for number in numbers:
        s, ends = np.zeros((1, 1), np.float32), np.array([ended])
        made = {"s": s, "s_next": s, "a": np.array([number]), "r": np.zeros(1), "terminated": ends, "truncated": ends}
        buffer.add(made, np.ones(1, bool))


def learn(buffer, indices, errors):
    buffer.sampler.learn({"buffer_index": torch.tensor(indices)}, torch.tensor(errors))


def test_draws_follow_the_priorities_and_a_new_transition_gets_the_highest():
    add(buffer := new_buffer(10), 0, 1, 2)
    learn(buffer, [0, 1, 2], [1.0, -4.0, 16.0])
    add(buffer, 3)
    priorities = np.array([1, 2, 4, 4])  # the square roots of the errors
    for progress, beta in ((0, 0.5), (1, 1)):
        sample = buffer.sample(20_000, np.random.default_rng(0), progress)
        np.testing.assert_allclose(np.bincount(sample["a"]) / 20_000, priorities / 11, atol=0.01)
        np.testing.assert_allclose(sample["importance_weight"], priorities[sample["a"]] ** -float(beta), rtol=1e-5)


def test_what_the_ring_has_overwritten_is_never_drawn():
    add(buffer := new_buffer(5), 0, 1, 2)
    learn(buffer, [0, 1, 2], [1e6, 1e6, 1e6])
    add(buffer, *range(3, 9), ended=True)
    assert set(buffer.sample(500, np.random.default_rng(0))["a"]) == {6, 7, 8}


def test_an_error_that_is_not_finite_stops_the_run():
    add(buffer := new_buffer(5), 0)
    with pytest.raises(Diverged):
        learn(buffer, [0], [np.nan])


@pytest.mark.parametrize("rule", REPLAY_RULES)
def test_a_row_of_no_weight_teaches_the_critic_nothing(rule):
    make, found = env_for(rule), []
    sample = samples_of(make, rule, prioritized=True, recipe="plain")[-1]
    assert sample["importance_weight"].min() < sample["importance_weight"].max() == 1
    sample["importance_weight"][0] = 0
    for reward in (0.0, 100.0):
        sample["r"][0] = reward
        agent = rl.make_agent(make(), tiny(rule, prioritized=True))
        agent.bundle.reward_scaling.freeze()  # every row counts for the scale of the rewards
        errors = agent.optimize(sample)["td_error"]
        critics = [model for key, model in agent.bundle.models.items() if key.startswith(("q", "value"))]
        found.append((errors, [weight for critic in critics for weight in critic.parameters()]))
    torch.testing.assert_close(found[0][1], found[1][1])
    assert found[1][0][0] > found[0][0][0] + 1


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("rule", ["q_learning", "td3", "cacla"])
def test_it_resumes_to_the_same_bits(rule, compiled, graphs, capsys):
    assert_resumes_exactly(env_for(rule), rule, prioritized=True, replay_capacity=40, compile=compiled)
    assert "eagerly" not in capsys.readouterr().out


def test_asynchronous_learners_keep_priorities_too():
    samples = samples_of(env_for("sac"), "sac", prioritized=True, asynchronous=True, total_steps=300)
    assert min(sample["importance_weight"].min() for sample in samples) < 1


def test_a_rule_that_returns_no_errors_is_refused():
    with pytest.raises(UsageError, match="td_error"):
        run(env_for("sac"), "sac", optim=lambda agent, sample: {}, prioritized=True)


def test_an_exponent_alone_is_refused():
    with pytest.raises(UsageError, match="--priority_exponent needs --prioritized"):
        run(env_for("sac"), "sac", priority_exponent=0.3)


def test_without_the_flag_weights_and_errors_by_row_do_nothing():
    zeros = {"forward_model_batch_postprocess": lambda sample: sample | {"importance_weight": 0 * sample["r"]}}
    assert same_weights(*(run(env_for("sac"), "sac", *tables).agent.bundle for tables in ([], [zeros])))
    assert run(env_for("sac"), "sac", optim=lambda agent, sample: {"td_error": sample["r"]}).step
