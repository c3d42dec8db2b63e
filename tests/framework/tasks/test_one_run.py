"""One set of flags is one run, however it is started, and only the resolver and callbacks write a setting."""

import ast
import json
import signal
import sys
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import pytest
import safetensors.numpy
import torch
from torch import nn

import framework as rl
from bundles.go import build_policy_model
from forward_models import IndexedDataset
from forward_models.games.make import as_game
from forward_models.go import FMGo
from framework.cli import main
from framework.config.options import view
from framework.config.run import OptimizerOptions
from framework.streams.rollouts import Rollouts
from tests import stored_jobs
from tests.helpers import ROOT, as_json, lines
from tests.stored_jobs import ENV, GAME, GO, REPLAY

TOY = "--datasource toy --dataset_dir {games} --batchsize 4 --epoch_size 8 --epoch_size_test 4"
JOBS = {
    "ppo": f"--env CartPole-v1 {ENV} --num_envs 8",
    "ppo_box": f"--env Pendulum-v1 {ENV}",
    "dqn": f"--env CartPole-v1 --algo dqn {ENV} {REPLAY}",
    "recipe": f"--env Pendulum-v1 --recipe pendulum-sac {ENV} {REPLAY}",
    "sample": "--actor policy --sampling replay --batchsize 2 --epoch_size 4 --epoch_size_test 2",
    "go": f"{TOY} --model_name resnet-1x8 --userank",
    "fine_tuning": f"{TOY} --init_from builtin",
    "game": f"--game connect_four --model_name resnet-1x4 {GAME}",
    "go_game": f"--game go {GO} {GAME}",
    "self_play": stored_jobs.COMMANDS["self_play"].replace("--self_play", "--game go --optim ppo"),
    "minari": stored_jobs.COMMANDS["minari"],
}


@pytest.fixture
def flags_of(games_dir):
    def flags(job):
        if job == "minari":
            stored_jobs.write_episodes()
        return [*JOBS[job].format(games=games_dir).split(), "--maxepoch", "2", "--device", "cpu", "--seed", "3"]

    return flags


def outcome(folder):
    tensors = safetensors.numpy.load_file(Path(folder, "last.safetensors"))
    weights = {name: tensor.tobytes() for name, tensor in tensors.items() if name.startswith("models/")}
    return weights, [line | {"seconds": 0} for line in lines(folder)]


def in_environment(opt):
    agent = rl.make_agent(opt.env, opt)
    rl.run_rl(agent, {"forward_model_generator": lambda *_: gym.make(opt.env, max_episode_steps=8)}, opt)


def on_go_records(opt):
    model, crits = build_policy_model(opt)
    table = {
        "forward_model_init": lambda partition: IndexedDataset([f"{opt.datasource}_{partition}"], opt.dataset_dir),
        "forward_model_generator": lambda dataset, partition: FMGo(dataset, partition, opt),
    }
    rl.run_rl(rl.Agent(rl.Bundle({"policy": model}, crits), opt), table, opt)


def in_game(opt):
    rl.run_rl(rl.make_agent(opt.game, opt), {"forward_model_generator": lambda *_: as_game(opt.game)}, opt)


# The manual's scripts, which put the parts together themselves.
BY_HAND = dict.fromkeys(["ppo", "ppo_box", "dqn", "recipe"], in_environment)
BY_HAND |= dict.fromkeys(["sample", "go", "fine_tuning"], on_go_records) | {"game": in_game}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.long
def test_the_command_a_script_and_a_repeat_end_with_the_same_bits(job, flags_of, capsys):
    flags = flags_of(job)
    as_json(capsys, "train", *flags, "--out", "command")
    rl.train(rl.parse_options(flags, out="script"))
    BY_HAND.get(job, rl.train)(rl.parse_options(flags, out="by_hand"))
    as_json(capsys, "train", "--config", "command", "--out", "repeat")
    assert main(["train", *flags, "--print_config"]) == 0
    Path("printed.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    as_json(capsys, "train", "--config", "printed.toml", "--out", "printed")
    expected = outcome("command")
    assert [name for name in ("script", "by_hand", "repeat", "printed") if outcome(name) != expected] == []
    as_json(capsys, "train", "--config", "command", "--seed", 4, "--out", "other")
    assert outcome("other") != expected


@pytest.mark.parametrize(("script", "flags"), [(stored_jobs.loader, ["--alpha", "0.1"]), (stored_jobs.own_records, [])])
@pytest.mark.filterwarnings("error")
def test_a_script_on_its_own_data_repeats_its_run(script, flags, capsys):
    """The loader's AdamW must get the rate that was chosen, and not Moyo's default for the weight decay."""
    script([*flags, "--seed", "3", "--out", "first"])
    script(["--config", "first", "--out", "repeat"])
    capsys.readouterr()
    with pytest.raises(SystemExit):
        script(["--config", "first", "--print_config"])
    Path("printed.toml").write_text(capsys.readouterr().out)
    script(["--config", "printed.toml", "--out", "printed"])
    assert outcome("first") == outcome("repeat") == outcome("printed")
    assert main(["train", "--config", "first"]) == 2
    assert "give it to that script" in capsys.readouterr().err


@pytest.fixture
def writers(monkeypatch):
    """The file of each piece of code that assigns to a setting."""
    found = set()

    def note(opt, name, value):
        if name not in rl.Options.__slots__:
            found.add(Path(sys._getframe(1).f_code.co_filename).relative_to(ROOT).as_posix())
        object.__setattr__(opt, name, value)

    monkeypatch.setattr(rl.Options, "__setattr__", note)
    return found


class Witness:
    """Sees the changes that pass by `__setattr__` too."""

    changed = frozenset()

    def onStart(self, state):
        self.first = deepcopy(vars(state.opt))

    def onEnd(self, state):
        self.changed |= {name for name, value in vars(state.opt).items() if value != self.first[name]}

    onUpdate = onForward = onEnd


@pytest.mark.parametrize("job", [*JOBS, "asynchronous"])
def test_only_the_resolver_writes_a_setting_and_never_after_the_start(job, flags_of, writers):
    flags = [*flags_of("dqn"), "--asynchronous"] if job == "asynchronous" else flags_of(job)
    cut = {"onEndEpoch": lambda state: signal.raise_signal(signal.SIGINT)}
    with pytest.raises(KeyboardInterrupt):
        rl.train(rl.parse_options(flags, out="run"), witness := Witness(), cut)
    rl.train(rl.parse_options(["--resume", "--out", "run"]), witness)
    assert main(["evaluate", "run"]) == 0
    assert (writers, witness.changed) == ({"framework/config/settle.py"}, set())


@pytest.mark.parametrize("script", [stored_jobs.loader, stored_jobs.own_records])
def test_and_so_it_is_on_a_scripts_own_data(script, writers):
    script([])
    assert writers == {"framework/config/settle.py"}


def test_a_stray_write_would_be_noticed(flags_of, writers, monkeypatch):
    monkeypatch.setattr(Rollouts, "end_pass", lambda stream: setattr(stream.state.opt, "clip", 0.5))
    state = rl.train(rl.parse_options(flags_of("ppo")), witness := Witness())
    assert (len(writers), witness.changed) == (2, {"clip"})
    with pytest.raises(AttributeError, match="a view cannot set --alpha"):
        view(state.opt, OptimizerOptions).alpha = 1


def test_no_other_source_file_assigns_to_the_options():
    """For the paths that no small run takes."""

    def is_options(node):
        return ast.unparse(node).removeprefix("vars(").rstrip(")").split(".")[-1].lstrip("_") == "opt"

    found = set()
    for path in (
        path for package in ("framework", "bundles", "forward_models") for path in ROOT.glob(f"{package}/**/*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            assigns = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
            calls = isinstance(node, ast.Call) and ast.unparse(node.func) == "setattr"
            if (assigns and is_options(node.value)) or (calls and is_options(node.args[0])):
                found.add((path.relative_to(ROOT).as_posix(), getattr(node, "attr", None)))
    others = {(name, attribute) for name, attribute in found if attribute not in (*rl.Options.__slots__, "__class__")}
    # `state.maxepoch = ...` is for callbacks.
    assert others == {("framework/config/settle.py", None), ("framework/callbacks/state.py", "maxepoch")}


def opening(capsys):
    return dict(map(str.strip, line.split(":", 1)) for line in capsys.readouterr().out.splitlines()[:7])


def test_a_run_opens_with_what_was_chosen(flags_of, capsys, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    rl.train(rl.parse_options([*flags_of("ppo_box"), "--device", "auto"]))
    assert opening(capsys) == {
        "job": "the environment Pendulum-v1",
        "algorithm": "ppo, gamma 0.875, normalized observations and rewards",
        "optimizer": "adam, learning rate 0.0007, linear schedule",
        "recipe": "none",
        "network": "2 tanh for policy and value; 23 weights",  # 3×2 + 2 and 2 + 1 in each, and one deviation
        "device": "cpu, since torch finds no GPU",
        "best by": "the highest test return",
    }
    rl.train(rl.parse_options(flags_of("go")))
    found = opening(capsys)
    assert (found["recipe"], found["best by"]) == ("go-cpu, by default", "the lowest test policy")
    assert found["network"].startswith("resnet-1x8 for policy,value,ownership,score; ")


def test_so_does_a_script_with_its_own_parts(capsys):
    stored_jobs.loader(["--device", "cpu"])
    found = opening(capsys)
    assert (found["job"], found["network"]) == ("the script's own data", "your Linear for policy; 8 weights")
    assert found["optimizer"] == "your AdamW, learning rate 0.001, constant schedule"
    assert json.loads(next(Path("runs").glob("*/options.json")).read_text())["epoch_size"] is None


def test_a_lazy_model_has_no_size_yet(capsys):
    agent = rl.Agent(rl.Bundle(nn.LazyLinear(2), nn.CrossEntropyLoss()), rl.parse_options([], maxepoch=1))
    rl.run_rl(agent, {"forward_model_generator": lambda *_: [(torch.ones(3), 0)]})
    assert opening(capsys)["network"] == "your LazyLinear for policy; 0 weights, and lazy layers"
