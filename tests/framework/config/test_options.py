import copy
import pickle
from dataclasses import make_dataclass

import pytest

import framework as rl
from framework.config.experience import ControlOptions
from framework.config.options import view
from tests.helpers import run_signs


def own(**defaults):
    return make_dataclass("Own", [(name, type(value), value) for name, value in defaults.items()])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_view_is_live_in_an_agent_and_in_its_copy(duplicate):
    agent = rl.make_agent("CartPole-v1", rl.parse_options([], optim="ppo", device="cpu"))
    twin = duplicate(agent)
    agent.opt.gamma, twin.opt.gamma = 0.25, 0.5
    assert (view(agent.opt, ControlOptions).gamma, agent.rule.opt.gamma, twin.rule.opt.gamma) == (0.25, 0.25, 0.5)


@pytest.mark.parametrize(
    ("flags", "values"),
    [
        ("--minari a-v0", {"warmup": 500, "bc_weight": 3.0}),
        ("--game go --optim policy_gradient", {"rollout_length": 7}),
        ("--optim ppo --tau 0.1", {"tau": 0.1, "target_interval": 7}),
        ("--optim supervised", {"view": "top", "flags": "x", "env": "a:b", "gamma": 7.0}),
    ],
)
def test_a_scripts_own_flags_keep_their_values(flags, values):
    opt = rl.parse_options(flags.split(), extra=own(**values))
    assert {name: getattr(opt, name) for name in values} == values


def test_a_scripts_own_flags_are_resumed_whatever_their_names():
    extra = own(render=False, num_workers=1, depth=1)
    run_signs(out="run", extra=extra, render=True)
    opt = rl.parse_options(["--resume", "--out", "run", "--num_workers", "8"], extra=extra)
    assert (opt.render, opt.num_workers) == (True, 8)
    with pytest.raises(rl.UsageError, match="keeps the run's --depth"):
        rl.parse_options(["--resume", "--out", "run", "--depth", "8"], extra=extra)


@pytest.mark.parametrize("name", ["seed", "accumulate", "patience"])
def test_a_name_that_is_taken_is_refused(name):
    with pytest.raises(rl.UsageError, match=f"{name} is already a flag"):
        rl.parse_options([], extra=own(**{name: 1}))


def test_a_scripts_own_flag_may_have_the_name_of_an_alias():
    opt = rl.parse_options(["--learning_rate", "3", "--lr", "0.5"], extra=own(learning_rate=1, algo="mine"), algo="a")
    assert (opt.learning_rate, opt.alpha, opt.algo, opt.optim) == (3, 0.5, "a", "supervised")
