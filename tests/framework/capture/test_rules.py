"""Compiled updates against eager ones."""

import json
from copy import deepcopy
from functools import partial

import gymnasium as gym
import pytest
import torch
from torch import nn

import framework as rl
from bundles import board_conv
from framework.capture import backends
from framework.cli import main
from framework.errors import Diverged
from tests.helpers import run_signs, same_weights, signs_agent
from tests.toy_envs import Counting, Match, assert_resumes_exactly, run, tiny

PENDULUM, CARTPOLE = (partial(gym.make, name, max_episode_steps=9) for name in ("Pendulum-v1", "CartPole-v1"))
CASES = {
    "q_learning": (CARTPOLE, {"target_interval": 7}),
    "double_q_learning": (Counting, {"tau": 0.1, "optimizer": "adamw", "weight_decay": 0.1}),
    "actor_critic": (partial(Match, "multi"), {"entropy_weight": 0.1}),
    "ppo": (PENDULUM, {"ppo_epochs": 2, "batchsize": 8}),
    "ddpg": (PENDULUM, {"weight_decay": 0.01}),
    "td3": (PENDULUM, {"bc_weight": 0.1, "bc_fade": 15}),
    "sac": (PENDULUM, {"normalize_obs": True, "max_grad_norm": 1.0}),
    "iql": (CARTPOLE, {}),
    "cacla": (PENDULUM, {"reward_mode": "average"}),
}
IMPALA = CARTPOLE, {"batchsize": 16}  # it cannot resume exactly


@pytest.fixture
def real_compiler(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path_factory.getbasetemp() / "torch"))


def batches_of(rule):
    make, options = CASES.get(rule, IMPALA)
    seen, budget = [], {"total_steps": 400, "epoch_size": 400}
    run(make, rule, {"onUpdate": lambda state: seen.append(state.sample)}, **budget, **options)
    return seen[:20]


def trained(rule, batches, compiled, between=None, prepare=None, optim=None, **more):
    make, options = CASES.get(rule, IMPALA)
    parts = {name: more.pop(name) for name in ("optimizer", "scheduler") if callable(more.get(name))}
    agent = rl.make_agent(make(), tiny(rule, compile=compiled, **options | more), optim=optim, **parts)
    if prepare:
        prepare(agent)
    for number, batch in enumerate(batches):
        metrics = agent.optimize(deepcopy(batch))
        if between:
            between(agent, number)
    return dict(agent.bundle.state_dict()), {name: float(value) for name, value in metrics.items()}


def assert_agree(rule, **how):
    batches = batches_of(rule)
    assert len(batches) == 20
    (ours, our_metrics), (theirs, metrics) = (trained(rule, batches, compiled, **how) for compiled in (True, False))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert our_metrics == pytest.approx(metrics, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("rule", [*CASES, "impala"])
def test_every_rule_learns_as_it_does_eagerly(rule, graphs, capsys):
    assert_agree(rule)
    assert graphs
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize("rule", [pytest.param(rule, marks=pytest.mark.slow) for rule in [*CASES, "impala"]])
def test_and_so_it_does_in_machine_code(rule, real_compiler, capsys):
    assert_agree(rule)
    assert "eagerly" not in capsys.readouterr().out


def test_a_dead_units_moments_reach_zero_and_never_turn_denormal(graphs):
    def rule(agent, sample):
        agent.update(agent.bundle.output("policy", sample["s"]).sum())

    agent = signs_agent(nn.Linear(1, 1, bias=False), rule, compile=True)
    for step in range(200):
        agent.optimize({"s": torch.full((1, 1), 0.0 if step else 1e-30)})
    moments = agent.learner.optimizers.state_dict()["moments"]["policy"][0]
    assert graphs and moments["exp_avg"] == moments["exp_avg_sq"] == 0


def test_reinforce_says_once_why_it_stays_eager(graphs, capsys):
    run(CARTPOLE, "policy_gradient", compile=True)
    assert capsys.readouterr().out.count("the update runs eagerly, because each batch") == 1


def normed():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 2))


@pytest.mark.long
def test_machine_code_follows_batch_norm_and_dropout_and_is_kept_between_runs(real_compiler, monkeypatch, capsys):
    ours, theirs = (run_signs(model=normed(), compile=compiled, maxepoch=7) for compiled in (True, False))
    torch.testing.assert_close(ours.agent.bundle.state_dict(), theirs.agent.bundle.state_dict(), atol=1e-4, rtol=0)
    assert ours.errs == pytest.approx(theirs.errs, abs=1e-3)
    said = capsys.readouterr().out
    assert "Compiling the update" in said
    assert "eagerly" not in said
    monkeypatch.setattr(backends, "_build", None)
    assert same_weights(run_signs(model=normed(), compile=True, maxepoch=7).agent.bundle, ours.agent.bundle)


def test_a_go_network_learns_as_it_does_eagerly(go_flags, graphs, capsys):
    # Under some seeds, rounding takes a unit across the kink of its ReLU, and the runs then drift apart by 1e-4.
    flags = [*go_flags, "--with_ownership", "--no-bfloat16", "--seed", "1"]
    ours, theirs = (rl.train(rl.parse_options([*flags, flag])) for flag in ("--compile", "--no-compile"))
    torch.testing.assert_close(ours.agent.bundle.state_dict(), theirs.agent.bundle.state_dict(), atol=1e-4, rtol=0)
    assert len(graphs) == 1
    assert "eagerly" not in capsys.readouterr().out


def test_so_does_one_that_would_take_winograds_method(go_flags, graphs, monkeypatch, capsys):
    monkeypatch.setattr(board_conv, "suits_processor", lambda: True)
    monkeypatch.setattr(board_conv, "MAX_THREADS", torch.get_num_threads())
    monkeypatch.setattr(board_conv, "MIN_CHANNELS", 8)
    monkeypatch.setattr(board_conv, "MIN_SIDE", 1)
    rl.train(rl.parse_options([*go_flags, "--compile", "--no-bfloat16", "--maxepoch", "1"]))
    assert len(graphs) == 1
    assert "eagerly" not in capsys.readouterr().out


def test_alphazero_learns_as_it_does_eagerly(graphs, capsys):
    flags = "--game tests.toy_games:Pile --simulations 2 --num_forward_models 4 --batchsize 8 --episodes 2 "
    flags += "--epoch_size 64 --maxepoch 1 --model_name mlp-1x8 --no-bfloat16"
    ours, theirs = (rl.train(rl.parse_options([*flags.split(), flag])) for flag in ("--compile", "--no-compile"))
    torch.testing.assert_close(ours.agent.bundle.state_dict(), theirs.agent.bundle.state_dict(), atol=1e-4, rtol=0)
    assert graphs
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize(("rule", "options"), [("a3c", {}), ("impala", {}), ("sac", {"asynchronous": True})])
def test_asynchronous_workers_compile_too(rule, options, graphs, capsys):
    assert run(PENDULUM, rule, compile=True, total_steps=600, epoch_size=600, **options).step
    assert graphs
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rule", "names"),
    [("ppo", ["clip", "entropy_weight", "value_weight", "max_grad_norm", "T"]), ("sac", ["gamma", "tau"])],
)
def test_rates_and_settings_change_with_no_new_graph(rule, names, graphs):
    def change(agent, number):
        agent.set_lr(1e-3 * (1 + number % 3))
        for name in names:
            setattr(agent.opt, name, 0.9 / (1 + number))

    assert_agree(rule, between=change)
    assert len(graphs) == {"ppo": 1, "sac": 2}[rule]


def test_a_setting_that_takes_another_branch_gets_another_graph(graphs):
    assert_agree("td3", between=lambda agent, number: setattr(agent.opt, "bc_weight", 0.5 * (number > 9)))
    assert len(graphs) == 3


def test_a_gradient_modifier_runs_as_python_in_every_update(graphs):
    calls = []

    def modifier(key, model):
        calls.append(key)
        for weight in model.parameters():
            weight.grad.clamp_(max=1 / calls.count(key) if weight.grad.sum().item() > 0 else 1)

    def prepare(agent):
        calls.clear()
        agent.bundle.gradient_modifier = modifier

    assert_agree("sac", prepare=prepare)
    assert graphs


@pytest.mark.parametrize(
    "options",
    [
        {"accumulate": 3},
        {"ema": 0.5},
        {"optimizer": "muon"},
        {"optimizer": torch.optim.RMSprop, "scheduler": partial(torch.optim.lr_scheduler.StepLR, step_size=5)},
    ],
    ids=["accumulate", "ema", "muon", "own"],
)
def test_other_optimizers_step_between_graphs(options, graphs, capsys):
    assert_agree("ddpg", **options)
    assert len(graphs) >= 2
    assert "eagerly" not in capsys.readouterr().out


def freeze(agent):
    agent.bundle.models["q"].head.requires_grad_(False)


def replace(agent):
    agent.bundle.models["q"].hidden[-1] = nn.Tanh()


def move(agent):
    weight = agent.bundle.models["q"].head.weight
    weight.data = weight.data / 2


def hook(agent):
    agent.bundle.models["q"].head.register_forward_hook(lambda module, inputs, output: output * 2)


def leave_a_gradient(agent):
    agent.bundle.models["q"].head.bias.sum().backward()


@pytest.mark.parametrize("change", [freeze, replace, move, hook, leave_a_gradient, rl.Agent.reset_optimizer])
def test_a_replay_notices_what_a_callback_does_to_the_models(change, graphs, capsys):
    assert_agree("q_learning", between=lambda agent, number: number == 9 and change(agent))
    assert "eagerly" not in capsys.readouterr().out


def test_a_compiled_loss_that_is_not_finite_stops_the_run(graphs):
    spoil = {"forward_model_batch_postprocess": lambda sample: sample | {"r": sample["r"] * torch.nan}}
    with pytest.raises(Diverged, match="the loss is not finite"):
        run(CARTPOLE, "q_learning", spoil, compile=True)


def assert_compiled_run_resumes(rule):
    make, options = CASES[rule]
    assert_resumes_exactly(make, rule, compile=True, total_steps=192, **options)


@pytest.mark.parametrize("rule", CASES)
@pytest.mark.long
def test_a_compiled_run_resumes_to_the_same_bits(rule, graphs, capsys):
    assert_compiled_run_resumes(rule)
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "rule", ["q_learning", *(pytest.param(rule, marks=pytest.mark.slow) for rule in ("ppo", "sac"))]
)
@pytest.mark.long
def test_and_so_does_one_in_machine_code(rule, real_compiler):
    assert_compiled_run_resumes(rule)


@pytest.mark.gpu
@pytest.mark.parametrize("flag", ["compile", "cuda_graphs"])
@pytest.mark.parametrize("rule", ["q_learning", "ppo", "sac"])
def test_a_gpu_learns_as_it_does_eagerly(rule, flag, capsys):
    batches = batches_of(rule)
    ours, theirs = (
        trained(rule, batches, on, device="cuda", cuda_graphs=on and flag != "compile") for on in (True, False)
    )
    torch.testing.assert_close(ours[0], theirs[0], atol=1e-3, rtol=0)
    assert "eagerly" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--total_steps 100000", True),
        ("--total_steps 10000", False),
        ("--max_seconds 3600", True),
        ("--max_seconds 60", False),
        ("--total_steps 100000 --no-compile", False),
    ],
)
def test_a_long_run_compiles_by_default_and_stores_that(flags, expected, graphs):
    opt = rl.parse_options(f"--env Pendulum-v1 --optim sac --episodes 1 --out run {flags}".split())
    table = {"forward_model_generator": lambda *_: PENDULUM(), "onStartEpoch": rl.State.stop}
    rl.run_rl(rl.make_agent(opt.env, opt), table, opt)
    with open("run/options.json") as file:
        assert json.load(file)["compile"] is expected
    assert rl.load_agent("run").opt.compile is None


def test_the_users_own_code_is_not_compiled_by_default(graphs):
    class Own(nn.Linear):
        def forward(self, s):
            return super().forward(s)

    for kind, expected in ((Own, False), (nn.Linear, True)):
        opt, seen = tiny("q_learning", total_steps=10**7), []
        agent = rl.make_agent(CARTPOLE(), opt, bundle=rl.Bundle({"q": kind(4, 2)}))
        stop = {"onUpdate": lambda state, seen=seen: seen.append(state.opt.compile) or state.stop()}
        rl.run_rl(agent, [{"forward_model_generator": lambda *_: CARTPOLE()}, stop], opt)
        assert seen == [expected]


def test_without_a_compiler_a_run_is_eager_or_refused(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert run(CARTPOLE, "q_learning", {"onUpdate": rl.State.stop}, total_steps=10**7).step == 1
    assert main(["train", "--env", "CartPole-v1", "--compile"])
    assert "--compile needs a C++ compiler" in capsys.readouterr().err
