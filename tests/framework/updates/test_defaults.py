import signal

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation, TransformReward
from torch import nn

import framework as rl
from framework.config.options import as_json as as_plain
from framework.io import checkpoints
from framework.tasks.recipes import RECIPES
from tests.helpers import as_json, same_weights
from tests.toy_envs import DISCRETE_RULES, SYNCHRONOUS_RULES, Match, Relay, run, samples_of, tiny


def options(*words):
    return rl.parse_options(list(words)).to_dict()


@pytest.mark.parametrize("rule", ["q_learning", "ppo", "sac"])
def test_the_defaults_do_not_depend_on_the_id_of_the_environment(rule):
    one, other = (options("--env", env, "--optim", rule) | {"env": ""} for env in ("CartPole-v1", "Pendulum-v1"))
    assert one == other


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_changes_only_what_it_names(recipe):
    env = "ALE/Pong-v5" if "atari" in recipe else "Pendulum-v1"
    rule = RECIPES[recipe].get("optim", "sac")
    named, usual = (options("--env", env, "--optim", rule, *more) for more in (["--recipe", recipe], []))
    assert {name for name in usual if named[name] != usual[name]} <= {"recipe", *RECIPES[recipe]}
    assert all(named[name] == as_plain(value) for name, value in RECIPES[recipe].items() if name in named)


def test_a_recipe_keeps_the_normalization_unless_it_is_plain():
    tuned, plain = (
        rl.make_agent("Pendulum-v1", rl.parse_options([], optim="sac", recipe=name)).opt
        for name in ("pendulum-sac", "plain")
    )
    assert (tuned.normalize_obs, tuned.normalize_reward, tuned.eps_repeat) == (True, True, 64)
    assert (plain.normalize_obs, plain.normalize_reward, plain.eps_repeat, plain.return_steps) == (False, False, 1, 1)


@pytest.mark.parametrize(
    ("rule", "kind"), [("double_q_learning", "discrete"), ("ppo", "box"), ("sac", "box"), ("td3", "box")]
)
def test_other_units_of_rewards_and_observations_give_the_same_policy(rule, kind):
    def in_other_units():
        env = TransformReward(Match(kind), lambda r: 1000 * r)
        return TransformObservation(env, lambda s: 64 * s + 512, gym.spaces.Box(-2000, 2000, (2,)))

    one, other = (run(make, rule, total_steps=200).agent for make in (lambda: Match(kind), in_other_units))
    s = np.float32([[-1, 7], [1, 7]])
    np.testing.assert_allclose(other.predict(64 * s + 512), one.predict(s), atol=1e-3)
    np.testing.assert_allclose(other.value(64 * s + 512) / 1000, one.value(s), atol=1e-3)


def test_a_users_own_models_and_rule_get_raw_single_steps():
    own_model = rl.Agent(rl.Bundle({"q": nn.Linear(2, 3)}), rl.parse_options([], optim="q_learning")).opt
    own_rule = rl.make_agent(Match("box"), rl.parse_options([], optim="sac"), optim=lambda agent, sample: {}).opt
    assert not any(opt.normalize_obs or opt.normalize_reward for opt in (own_model, own_rule))
    assert own_rule.return_steps == 1


class Endless(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(1000)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {}


def test_repeated_random_actions_keep_their_share_of_the_steps():
    opt = rl.parse_options([], optim="q_learning", eps=0.25, eps_start=None, eps_repeat=16, hidden_sizes=[4])
    policy, steps = rl.make_agent(Endless(), opt).policy, []
    carry = policy.initial_carry(200)
    for _ in range(200):
        action, extras, carry = policy.act(torch.zeros(200, 1), None, carry)
        steps.append(torch.where(extras["explored"], action, -1))
    actions = torch.stack(steps)[20:]
    random = actions >= 0
    starts = random[1:] & (actions[1:] != actions[:-1])
    assert random.float().mean() == pytest.approx(0.25, abs=0.02)
    assert random[1:].sum() / starts.sum() == pytest.approx(5.17, abs=0.4)  # the mean of floor(17 ** uniform)


def test_without_repeats_random_actions_are_independent():
    flags = {"eps": 1.0, "return_steps": 1, "max_episode_steps": 50, "total_steps": 100, "num_forward_models": 1}
    seen = [
        {a for batch in samples_of(Endless, "q_learning", eps_repeat=n, **flags) for a in batch["a"].tolist()}
        for n in (1, 64)
    ]
    assert len(seen[0]) > 2 * len(seen[1])


@pytest.mark.parametrize(("first", "then"), [(1, 64), (64, 1)])
def test_a_callback_can_start_and_end_the_repeats(first, then):
    def change(state):
        state.opt.eps_repeat = then
        if state.step == 1:
            signal.raise_signal(signal.SIGINT)

    flags = {"eps": 1.0, "max_episode_steps": 50, "total_steps": 200, "num_forward_models": 1, "eps_repeat": first}
    table = {"onUpdate": lambda state: setattr(state.opt, "eps_repeat", then)}
    whole = run(Endless, "q_learning", table, out="whole", **flags)
    memory = checkpoints.load("whole/last.safetensors", "training")["training"]["stream"]["memory"]
    actions = memory["columns"]["a"][memory["starts_transition"]][-100:]
    assert (len(set(actions)) > 50) == (then == 1)

    with pytest.raises(KeyboardInterrupt):
        run(Endless, "q_learning", {"onUpdate": change}, out="cut", **flags)
    del flags["eps_repeat"]
    assert same_weights(run(Endless, "q_learning", out="cut", resume=True, **flags).agent.bundle, whole.agent.bundle)


def test_the_command_builds_a_dueling_network_that_loads_and_trains_on(capsys):
    sizes = "--total_steps 64 --warmup 16 --episodes 1 --hidden_sizes 8"
    flags = f"train --env CartPole-v1 --optim dqn {sizes}".split()
    first = as_json(capsys, *flags)["out"]
    model = rl.load_agent(as_json(capsys, *flags, "--init_from", first)["out"]).bundle.models["q"]
    s = torch.randn(5, 4)
    assert isinstance(model.hidden[1], nn.LayerNorm)
    torch.testing.assert_close(model(s).mean(1), model.value(model.hidden(s)).squeeze(1))
    assert rl.load_agent(as_json(capsys, *flags, "--recipe", "plain")["out"]).bundle.models["q"].value is None


def test_ppo_has_other_defaults_for_continuous_actions_and_keeps_what_was_chosen():
    def made(kind, **chosen):
        return rl.make_agent(Match(kind), rl.parse_options([], optim="ppo", **chosen))

    box = made("box", gamma=0.9)
    assert (box.opt.gamma, box.opt.rollout_length) == (0.9, 32)
    assert box.bundle.models["policy"].log_std.exp().tolist() == pytest.approx([0.5, 0.5])
    assert (made("discrete").opt.rollout_length, made("box", recipe="plain").opt.rollout_length) == (128, 32)


def test_ppo_has_other_defaults_for_several_agents():
    def settings(**chosen):
        opt = rl.make_agent(Relay(), rl.parse_options([], optim="ppo", **chosen)).opt
        return opt.gamma, opt.rollout_length

    assert settings() == (0.95, 32)
    assert settings(gamma=0.997) == (0.997, 32)
    assert settings(recipe="plain") == (0.95, 32)


def test_a_default_that_depends_on_the_spaces_is_none_until_they_are_known():
    opt = rl.parse_options([], optim="ppo", rollout_length=8, total_steps=16, num_envs=2, episodes=1)
    assert (opt.gamma, opt.alpha, opt.normalize_obs, opt.rollout_length, opt.clip) == (None, None, None, 8, 0.2)
    opt.gae_lambda = 0.5
    bundle = rl.make_agent(Match("box"), rl.parse_options([], optim="ppo")).bundle
    agent = rl.Agent(bundle, opt)  # which has seen no environment
    assert (opt.gamma, opt.normalize_obs) == (None, True)
    seen, made = [], []
    table = {"onStart": lambda state: seen.append((opt.gamma, opt.gae_lambda, agent.get_lr("policy")))}
    table["forward_model_generator"] = lambda _, partition: made.append(partition) or Match("box")
    rl.run_rl(agent, table)
    assert (seen, made.count("train")) == ([(0.99, 0.5, 7e-4)], 2)


def test_options_that_are_used_again_fit_the_new_agent():
    opt = rl.parse_options([], optim="ppo")
    assert (rl.make_agent(Match("box"), opt).opt.gamma, opt.normalize_obs) == (0.99, True)
    rl.make_agent(Match("discrete"), opt, bundle=rl.Bundle({"policy": nn.Linear(2, 3)}))
    assert (opt.gamma, opt.normalize_obs) == (0.997, False)


class Own(nn.Module):
    """A model of the user's, which notes the second input. In Match that is always 7."""

    def __init__(self, model, seen):
        super().__init__()
        self.inner, self.note = model, lambda s: seen.update(s[:, 1].tolist())

    def forward(self, s, *action):
        self.note(s)
        return self.inner(s, *action)


@pytest.mark.parametrize("rule", [*SYNCHRONOUS_RULES, "a3c", "impala"])
def test_a_users_models_get_the_observations_as_they_are(rule):
    kind, seen = "discrete" if rule in DISCRETE_RULES else "box", set()
    opt = tiny(rule, **({"rollout_length": 8} if rule in ("a3c", "impala") else {}))
    usual = rl.make_agent(Match(kind), opt).bundle
    models = {key: Own(usual.models[key], seen) for key in usual.trainable if key != "temperature"}
    agent = rl.make_agent(Match(kind), opt, bundle=rl.Bundle(models))
    rl.run_rl(agent, {"forward_model_generator": lambda *_: Match(kind)})
    assert (seen, agent.bundle.reward_scaling.fitted) == ({7}, False)


def test_models_that_have_learned_without_normalization_go_on_without_it():
    run(lambda: Match("box"), "sac", out="first", normalize_reward=False)
    agent, opt = rl.load_agent("first"), tiny("sac")
    rl.run_rl(agent, {"forward_model_generator": lambda *_: Match("box")}, opt)
    assert (opt.normalize_obs, opt.normalize_reward, agent.bundle.reward_scaling.fitted) == (True, False, False)
