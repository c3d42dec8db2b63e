"""`state.envs`, a critic that sees more than the policy, and variants of an algorithm."""

import signal

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from mpe2 import simple_spread_v4

import framework as rl
from forward_models import ForwardModelError
from framework.cli import main
from tests.helpers import as_json, lines, same_weights
from tests.planted_envs import Sensed, Walk

SMALL = {"total_steps": 384, "epoch_size": 128, "num_envs": 2, "episodes": 1, "hidden_sizes": [8]}
PPO = SMALL | {"optim": "ppo", "rollout_length": 16, "ppo_epochs": 1}
SAC = SMALL | {"optim": "sac", "warmup": 100, "opt_interval": 16, "batchsize": 8}


def train(*tables, **flags):
    return rl.train(rl.parse_options([], **flags), *tables)


class Curriculum:
    """It changes the task within episodes, and its calls add up."""

    def __init__(self, stop_at=None):
        self.stop_at = stop_at

    def onStart(self, state):
        state.envs.set_attr("pace", 0.05)
        assert set(state.envs.call("level_up", by=10)) == {10}

    def onUpdate(self, state):
        state.envs.set_attr("pace", 0.05 + state.step / 100)
        state.envs.set_attr("pay", state.step)
        if state.step % 5 == 0:
            state.envs.call("level_up")
        if state.step == self.stop_at:
            signal.raise_signal(signal.SIGTERM)

    def onEndEpoch(self, state):
        assert set(state.envs.get_attr("level")) == {10 + state.step // 5}


def in_a_vector():
    return gym.vector.SyncVectorEnv([Walk] * 2)


@pytest.mark.parametrize(
    "flags",
    [PPO, SAC, SMALL | {"optim": "reinforce", "batchsize": 40}, PPO | {"env": in_a_vector}],
    ids=["ppo", "sac", "reinforce", "vector"],
)
@pytest.mark.long
def test_a_curriculum_gives_the_same_bits_anywhere_and_across_a_stop(flags, monkeypatch):
    monkeypatch.setattr("forward_models.envs.action_log.RESEED_STEPS", 50)
    flags = {"env": Walk} | flags
    whole = train(Curriculum(), **flags).agent.bundle.models
    assert not same_weights(whole, train(**flags).agent.bundle.models)
    for stop_at, place in ((3, {"nthread": 2}), (7, {"nprocess": 2} if flags == PPO | {"env": Walk} else {})):
        with pytest.raises(KeyboardInterrupt):
            train(Curriculum(stop_at), **flags, **place, out="cut", resume=True)
    assert same_weights(whole, train(Curriculum(), **flags, out="cut", resume=True).agent.bundle.models)


def test_what_was_set_survives_where_episodes_restart():
    flags = PPO | {"env": Walk, "episodes": 0, "out": "run", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        train(Curriculum(7), **flags)
    seen = []
    train({"onStart": lambda state: seen.extend(map(state.envs.get_attr, ("level", "pay")))}, **flags)
    assert seen == [[11, 11], [7, 7]]


def test_a_curriculum_reaches_asynchronous_workers():
    table = {"onStart": lambda state: state.envs.set_attr("pay", 3)}
    state = train(table, env=Walk, optim="a3c", info_keys=["pay"], **SMALL)
    assert {(line["train"].get("pay", 3), line["test"]["pay"]) for line in state.history} == {(3, 1)}


def test_an_attribute_is_set_where_it_lives_under_any_wrappers():
    """DLR-RM/stable-baselines3#1573"""
    table = {"onStart": lambda state: [state.envs.set_attr(*pair) for pair in (("pay", 3), ("_max_episode_steps", 5))]}
    errs = train(table, env=lambda: gym.wrappers.TimeLimit(Walk(), 9), info_keys=["pay"], **PPO).errs
    assert (errs["pay"], errs["length"]) == (3, 5)


def test_a_curriculum_reaches_several_agents():
    table = {"onStart": lambda state: state.envs.set_attr("max_cycles", 4)}
    assert train(table, env=simple_spread_v4.parallel_env, **PPO).errs["length"] == 4


@pytest.mark.parametrize(
    ("name", "value", "error", "cause"),
    [("pase", 1, ForwardModelError, "nor a wrapper has 'pase'"), ("pace", print, rl.UsageError, "cannot save")],
)
def test_an_order_that_would_be_lost_is_refused(name, value, error, cause):
    with pytest.raises(error, match=cause):
        train({"onStart": lambda state: state.envs.set_attr(name, value)}, env=Walk, **PPO)


def test_a_shared_object_that_processes_cannot_see_is_pointed_out(capsys):
    shared, opt = {"pay": 1}, rl.parse_options([], nprocess=1, **PPO)
    table = {
        "forward_model_generator": lambda *_: Walk(shared["pay"]),
        "onUpdate": lambda state: shared.update(pay=state.step),
    }
    rl.run_rl(rl.make_agent(Walk(), opt), table)
    assert capsys.readouterr().err.count("use state.envs.set_attr") == 1


@pytest.mark.parametrize("flags", [PPO, PPO | {"recurrent": "gru"}, SAC, SAC | {"optim": "td3"}])
def test_the_policy_needs_only_its_keys(flags, capsys):
    out = train(env=Sensed, actor_keys=["sensor"], **flags).out
    agent, sensor = rl.load_agent(out), np.array([[0.3], [-0.2]], np.float32)
    one, other = ({"sensor": sensor, "truth": np.full((2, 2), x, np.float32)} for x in (0.1, 0.9))
    action = agent.start_episode()(one)
    for obs in (other, {"sensor": sensor}, sensor, {"sensor": torch.from_numpy(sensor)}):
        assert np.array_equal(agent.start_episode()(obs), action)
    assert (agent.start_episode("value")(one) != agent.start_episode("value")(other)).all()
    with pytest.raises(rl.UsageError, match="not an observation"):
        agent.start_episode("value")({"sensor": sensor})
    if flags in (PPO, SAC):
        assert as_json(capsys, "export", out, "--onnx", "policy.onnx")["inputs"] == ["s.sensor"]
        assert onnxruntime.InferenceSession("policy.onnx").run(["action"], {"s.sensor": sensor})[0] == pytest.approx(
            action, abs=1e-5
        )


def test_the_critic_of_several_agents_takes_the_state():
    agent = train(env=simple_spread_v4.parallel_env, critic_state=True, **PPO).agent
    widths = {key: model.encoder.width for key, model in agent.bundle.models.items()}
    assert widths == {"policy": 18, "value": 18 + 54}
    assert agent.predict(simple_spread_v4.parallel_env().reset(seed=0)[0]["agent_0"]) in range(5)
    assert rl.evaluate(agent, simple_spread_v4.parallel_env, episodes=1).mean < 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--env tests.planted_envs:Sensed --actor_keys sensr", "did you mean sensor"),
        ("--env tests.planted_envs:Sensed --actor_keys sensor --shared_model", "a model of its own"),
        ("--env CartPole-v1 --actor_keys x", "needs a Dict observation"),
        ("--env CartPole-v1 --actor_keys x --optim dqn", "acts by its Q values"),
        ("--env CartPole-v1 --critic_state", "needs a PettingZoo environment"),
    ],
)
def test_mistakes_in_what_the_policy_sees_are_named(words, cause, capsys):
    assert main(["train", *words.split()]) == 2
    assert cause in capsys.readouterr().err


def toward_one(agent, batch):
    assert torch.allclose(batch["a"], 2 * batch["a_model"])
    action = agent.bundle.output("policy", batch["s"])[:, :2]
    return {"pull": 100 * (action - 0.5).square().mean()}


@pytest.mark.parametrize(
    "flags",
    [PPO, SAC, SAC | {"optim": "td3"}, SAC | {"optim": "ddpg"}]
    + [SMALL | {"optim": name, "rollout_length": 4} for name in ("a2c", "a3c")]
    + [SMALL | {"optim": "reinforce", "batchsize": 20}],
)
def test_an_extra_term_is_minimized_and_logged(flags):
    history = train({"extra_loss": toward_one}, env=Walk, alpha=0.03, **flags).history
    pulls = [line["train"]["pull"] for line in history if "pull" in line["train"]]
    assert pulls[-1] < pulls[0] / 2


def test_a_term_gets_the_estimates_and_the_infos_of_its_own_rows_and_trains_a_further_model():
    def clock(agent, batch):
        assert torch.allclose(batch["info"]["t"], 20 * batch["s"][:, 1] + 1)
        assert torch.allclose(batch["return"], batch["advantage"] + batch["value"])
        assert torch.allclose(batch["log_prob"], batch["distribution"].log_prob(batch["a_model"]), atol=0.2)
        return agent.bundle.output("clock", batch["s"]).square().mean()

    opt = rl.parse_options([], info_keys=["t"], batchsize=8, **PPO)
    models = dict(rl.make_agent(Walk(), opt).bundle.models) | {"clock": torch.nn.Linear(2, 1)}
    before = models["clock"].weight.clone()
    agent = rl.make_agent(Walk(), opt, bundle=rl.Bundle(models))
    rl.run_rl(agent, {"forward_model_generator": lambda *_: Walk(), "extra_loss": clock})
    assert not torch.equal(before, models["clock"].weight)


def test_a_term_without_a_gradient_is_refused():
    with pytest.raises(rl.UsageError, match="no gradient"):
        train({"extra_loss": lambda agent, batch: batch["log_prob"].mean()}, env=Walk, **PPO)


def test_estimates_that_a_callback_asks_for_are_the_ones_that_ppo_uses():
    def estimate(state, sign=1):
        if state.signature == "train":
            state.sample = state.agent.estimate(state.sample)
            state.sample["advantage"] *= sign

    usual, asked = train(env=Walk, **PPO), train({"onSample": estimate}, env=Walk, **PPO)
    assert same_weights(usual.agent.bundle.models, asked.agent.bundle.models)
    assert lines(usual.out)[-1]["train"] == lines(asked.out)[-1]["train"]
    flipped = train({"onSample": lambda state: estimate(state, -1)}, env=Walk, **PPO)
    assert not same_weights(usual.agent.bundle.models, flipped.agent.bundle.models)


def test_a_rule_of_your_own_gets_both_forms_of_the_action():
    def rule(agent, sample):
        return {"gap": (sample["a"] - 2 * sample["a_model"]).abs().max(), "size": sample["a"].abs().max()}

    opt = rl.parse_options([], **SAC)
    errs = rl.run_rl(rl.make_agent(Walk(), opt, optim=rule), {"forward_model_generator": lambda *_: Walk()}).errs
    assert errs["gap"] == 0 and errs["size"] > 1
