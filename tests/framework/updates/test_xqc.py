"""XQC's critics, and SAC's exploration."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import framework as rl
from bundles.distributional import ATOMS, DistributionalCritic
from tests.helpers import lines, same_weights

TINY = {"optim": "sac", "hidden_sizes": (8, 8), "warmup": 64, "batchsize": 16, "episodes": 0, "device": "cpu"}


def train(env="Pendulum-v1", *tables, **options):
    return rl.train(rl.parse_options([], env=env, **{"total_steps": 128, **TINY, **options}), *tables)


def test_sharing_values_among_atoms_keeps_the_chance_and_the_mean():
    critic = DistributionalCritic([{"kind": "vector", "size": 1, "scale": 1.0}], [4], "relu", 1, limit=30)
    values = torch.tensor([[0.0, 0.01, -7.3], [29.0, float(critic.atoms[40]), -29.9], [1e9, 30.0, 30.0]])
    chances = torch.tensor([0.5, 0.3, 0.2]).expand(3, 3)
    shared = critic.onto_atoms(values, chances)
    assert shared.shape == (3, ATOMS) and shared.min() > -1e-5
    torch.testing.assert_close(shared.sum(1), torch.ones(3))
    torch.testing.assert_close(shared @ critic.atoms, (values.clamp(max=30) * chances).sum(1), atol=1e-4, rtol=1e-5)


def test_a_value_does_not_depend_on_its_batch_and_the_weights_keep_unit_norm():
    bundle = train().agent.bundle.train()
    s, a, before = torch.randn(5, 3), torch.rand(5, 1), bundle.models["q1"].norms[1].running_mean.clone()
    torch.testing.assert_close(bundle.output("q1", s, a)[:1], bundle.output("q1", s[:1], a[:1]))
    assert before.any() and torch.equal(before, bundle.models["q1"].norms[1].running_mean)
    torch.testing.assert_close(bundle.models["q1"].hidden[1].weight.norm(dim=1), torch.ones(8))


def test_bounded_values_never_meet_raw_rewards():
    assert not hasattr(train(normalize_reward=False).agent.bundle.models["q1"], "atoms")
    own = rl.make_agent("Pendulum-v1", rl.parse_options([], **TINY), optim=lambda agent, sample: {})
    assert not hasattr(own.bundle.models["q1"], "atoms")
    with pytest.raises(rl.UsageError, match="--critic xqc needs --normalize_reward"):
        train(normalize_reward=False, critic="xqc")


@pytest.mark.parametrize(("env", "searches"), [("Pendulum-v1", False), ("MountainCarContinuous-v0", True)])
def test_random_actions_follow_the_warm_up_only_where_it_found_no_reward(env, searches):
    sizes = {"total_steps": 400, "epoch_size": 72, "warmup": 32}
    whole = train(env, **sizes, episodes=1)
    assert ("eps" in lines(whole.out)[0]["train"]) == searches
    with pytest.raises(ZeroDivisionError):
        train(env, {"onStartEpoch": lambda state: 1 / (2 - state.epoch)}, **sizes, episodes=1, out="cut")
    assert same_weights(train(env, **sizes, episodes=1, out="cut", resume=True).agent.bundle, whole.agent.bundle)


@pytest.mark.parametrize("rule", ["sac", "td3"])
def test_in_a_loop_of_the_users_own_it_learns_values_far_beyond_its_atoms(rule):
    agent = rl.make_agent("Pendulum-v1", rl.parse_options([], **TINY | {"optim": rule}, critic="xqc", alpha=0.02))
    for _ in range(150):
        s, ends = torch.randn(32, 3), torch.ones(32, dtype=torch.bool)
        agent.optimize(
            {"s": s, "a": torch.randn(32, 1), "r": torch.full((32,), 5000.0), "s_next": s, "terminated": ends}
        )
    assert agent.value([0.0, 0.0, 0.0]) == pytest.approx(5000, rel=0.2)


def test_fine_tuning_goes_on_following_the_size_of_the_rewards():
    first = train()
    later = train(init_from=first.out, env_kwargs={"g": 100.0}).agent.bundle.reward_scaling
    assert later.count > first.agent.bundle.reward_scaling.count > 0


@pytest.mark.parametrize("rule", ["sac", "td3"])
def test_a_batch_of_one_trains_and_the_targets_follow_in_eval_mode(rule):
    agent = train(optim=rule, critic="xqc", batchsize=1, tau=1.0).agent
    critic, target = agent.bundle.models["q1"], agent.bundle.models["fix_q1"]
    assert critic.norms[1].running_mean.any() and not target.training
    torch.testing.assert_close(target.state_dict(), critic.state_dict())
    assert agent.predict([1.0, 0.0, 0.0]) == pytest.approx(agent.predict([[1.0, 0.0, 0.0], [0.0, 1.0, 5.0]])[0], 1e-5)


@pytest.mark.parametrize("rule", ["sac", "td3"])
def test_the_target_of_a_critic_on_images_follows_its_convolutions(rule):
    env = gym.make("Pendulum-v1")
    env = gym.wrappers.TransformObservation(env, lambda s: s, gym.spaces.Box(0, 255, (8, 8, 3), np.uint8))
    agent = rl.make_agent(env, rl.parse_options([], **TINY | {"optim": rule}, critic="xqc", tau=0.5, policy_delay=1))
    critic, target = (agent.bundle.models[name].encoder[0].layers[0].weight for name in ("q1", "fix_q1"))
    before, s = target.clone(), torch.randint(256, (4, 8, 8, 3), dtype=torch.uint8)
    agent.optimize({"s": s, "a": torch.randn(4, 1), "r": torch.ones(4), "s_next": s, "terminated": torch.zeros(4) > 0})
    assert not torch.equal(critic, before)
    torch.testing.assert_close(target, (before + critic) / 2)
