"""Files written by earlier versions. They are never regenerated: what users stored must keep opening."""

import json
import re
import shutil
from copy import deepcopy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import optree
import pytest
import torch

import framework as rl
from forward_models import IndexedDataset, Record
from forward_models.go import FMGo
from forward_models.logs.data_sets import columns_of
from forward_models.records.move_lists import MoveLists
from framework.cli import main
from framework.config.flags import Trait
from framework.config.stored import ORIGIN
from framework.io import checkpoints
from framework.io.run_folder import read_options
from framework.tasks.go.records import GoRecords
from framework.tasks.registry import stored_task
from tests import stored_jobs, toy_logs
from tests.helpers import ROOT, lines
from tests.toy_envs import Match

STORED = ROOT / "tests/stored/1"
JOBS = {"alphazero": "game", "gomoku": "game", "alphazero_go": "go_game", "self_play": "go_policy", "minari": "minari"}
JOBS |= {"ownership": "go_records", "go_script": "go_records", "loader": "own_data", "own_records": "own_data"}


def resume(name, make_agent, make_model):
    shutil.copytree(STORED / name, name)
    opt = rl.parse_options(["--resume", "--out", name, "--maxepoch", "2", "--device", "cpu"])
    rl.run_rl(make_agent(opt), {"forward_model_generator": lambda *_: make_model(opt)}, opt)
    return [line["samples"] for line in lines(name)]


def test_a_data_set_of_version_1():
    (game,) = IndexedDataset(["games"], STORED)
    assert game.pop("stones").tolist() == [[1, 1, 32767], [0, -1, 2], [5, 1, 32767], [25, -1, 32767], [12, 1, 32767]]
    details = {"black": "安", "white": "Bo", "black_rank": "3d", "white_rank": "1p", "date": "2026", "komi": "6.5"}
    assert game == {"setup": 1, "black_dan": 3, "white_dan": 9, "result": "B+R", **details}


def test_a_data_set_of_version_2():
    (game,) = IndexedDataset(["games"], ROOT / "tests/stored/2")
    assert game.pop("stones").tolist() == [[12, 1, 32767], [6, -1, 32767]]
    assert game.pop("territory").tolist() == [1, 1, *[0] * 22, -1]
    details = {"black": "安", "white": "Bo", "black_rank": "12k", "white_rank": "1p", "date": "2026", "komi": "6.5"}
    assert game == {"setup": 0, "black_dan": 1, "white_dan": 9, "result": "W+0.5", "learn_from": -1, **details}


def test_a_data_set_of_version_3():
    (game,) = IndexedDataset(["games"], ROOT / "tests/stored/3")
    assert (game["stones"].tolist(), game["komi"], game["rules"]) == (
        [[12, 1, 32767], [6, -1, 32767]],
        "7.5",
        "Chinese",
    )


def test_a_data_set_of_chess_and_a_run_on_it():
    shutil.copytree(ROOT / "tests/stored/3", "stored")
    dataset = IndexedDataset(["chess_train", "chess_test"], "stored")
    set_up, mate = (Record(MoveLists.of(dataset), game) for game in dataset)
    assert (set_up.names, mate.names) == (["O-O", "Kd7", "a8=N"], ["f3", "e5", "g4", "Qh4#"])
    assert [mate.info[key] for key in ("white", "white_rank", "time_control", "outcome")] == ["安", "1500", "300+2", -1]
    analysis = rl.load_player("stored/chess/last.safetensors", device="cpu").analyze(["e4"])
    assert (analysis.name, analysis.value) == ("Na6", pytest.approx(0.14123, abs=1e-3))
    words = ["--resume", "--maxepoch", "2", "--device", "cpu", "--out", "stored/chess", "--dataset_dir", "stored"]
    assert main(["train", *words]) == 0
    assert [line["samples"] for line in lines("stored/chess")] == [4, 8]


def test_a_run_of_version_2():
    shutil.copytree(ROOT / "tests/stored/2/accumulate", "run")
    assert main(["train", "--resume", "--maxepoch", "2", "--device", "cpu", "--out", "run"]) == 0
    assert [line["samples"] for line in lines("run")] == [32, 64]


def test_a_go_run_of_version_1():
    def games(opt):
        return FMGo(IndexedDataset(["games"], STORED), "train", opt)

    agent = rl.load_agent(STORED / "go/last.safetensors", device="cpu")
    logits = agent.bundle.eval().output("policy", torch.ones(1, 16, 5, 5))
    assert logits[0, 0, [0, 12, 25]].tolist() == pytest.approx([0.0, -0.00123, 0.3642], abs=1e-4)
    assert resume("go", GoRecords().new_agent, games) == [4, 8]


@pytest.mark.parametrize(
    ("rule", "action", "value"),
    [
        ("ppo", [6.19258, -0.52612], -0.82682),
        ("sac", [2.30668, -0.79948], 0.23756),
        ("cacla", [6.71482, -0.30397], -0.50678),
    ],
)
def test_an_environment_run_of_version_1(rule, action, value):
    agent = rl.load_agent(STORED / rule / "last.safetensors", device="cpu")
    np.testing.assert_allclose([*agent.predict([1, 7]), agent.value([1, 7])], [*action, value], atol=1e-4)
    assert resume(rule, partial(rl.make_agent, Match("box")), lambda opt: Match("box")) == [48, 96]


def test_a_run_of_two_ranks_of_version_1():
    assert rl.load_agent(STORED / "two_ranks", device="cpu").predict([1, 0, 0.5]) == pytest.approx([-0.38486], abs=1e-4)
    assert resume("two_ranks", partial(rl.make_agent, "Pendulum-v1"), lambda opt: gym.make(opt.env)) == [24, 48]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/stored/**/options.json")), ids=lambda path: "/".join(path.parts[-3:-1])
)
def test_no_stored_run_depends_on_a_default_of_today(path):
    """If this fails for a new flag, add its row to the table in config/stored.py."""
    saved = read_options(path.parent)
    offered = stored_task(saved).offered(saved["optim"])
    assert {name for name, spec in offered.items() if Trait.UNSAVED not in spec.traits} - saved.keys() == set()
    for checkpoint in path.parent.glob("*.safetensors"):
        assert checkpoints.load(checkpoint, "options")["options"][ORIGIN] == saved[ORIGIN]


@pytest.mark.parametrize("name", [*stored_jobs.COMMANDS, *stored_jobs.SCRIPTS])
def test_a_run_of_0_2_0_resumes_with_the_settings_that_it_had(name):
    shutil.copytree(ROOT / "tests/stored/0.2.0", "stored")
    out = Path("stored", name)
    run = out / "seed-0" if name == "seeds" else out
    before = json.loads((run / "options.json").read_text())
    words = ["--resume", "--maxepoch", "2", "--device", "cpu", "--out", str(out)]
    if name == "minari":
        stored_jobs.write_episodes()
    if name in ("ownership", "go_script"):
        words += ["--dataset_dir", "."]
        for file in Path("stored").glob("*.h5"):
            shutil.move(file, ".")
    if name == "own_flags":
        with pytest.raises(rl.UsageError, match="has it as own_patience"):
            stored_jobs.own_flags(words)
        opt = stored_jobs.own_flags(words, "own_patience").opt
        assert (opt.where, opt.game, opt.own_patience, opt.patience) == (Path("b"), "shogi", "much", None)
        del before["patience"]
    elif name in stored_jobs.SCRIPTS:
        stored_jobs.SCRIPTS[name](words)
    else:
        assert main(["train", *words]) == 0
    after = json.loads((run / "options.json").read_text())
    changed = {key for key in before.keys() & after.keys() if before[key] != after[key]}
    assert changed <= {"resume", "maxepoch", "out", "dataset_dir", "versions"}
    assert [line["epoch"] for line in lines(run)] == [1, 2]
    assert after[ORIGIN]["job"] == JOBS.get(name, "environment")


@pytest.mark.parametrize("name", stored_jobs.OF_0_3_0)
def test_a_run_of_0_3_0_acts_as_it_did_and_resumes(name, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/0.3.0", "stored"))
    np.testing.assert_allclose(stored_jobs.outputs(name), json.loads(Path("outputs.json").read_text())[name], atol=1e-4)
    code = re.findall(r"--(?:game|env) \S+:\S+|--dataset_dir \S+", stored_jobs.OF_0_3_0[name])
    assert (
        main(["train", "--resume", "--maxepoch", "2", "--device", "cpu", "--out", name, *" ".join(code).split()]) == 0
    )
    assert [line["epoch"] for line in lines(name)] == [1, 2]


def test_the_data_sets_of_0_3_0():
    folder = ROOT / "tests/stored/0.3.0/dataset"
    log = IndexedDataset(["plant_train", "plant_test"], folder)
    assert columns_of(log).observations == ["price", "charge"] and len(log) == 14
    assert np.allclose(np.column_stack([log[0][key] for key in "sar"]), np.array(toy_logs.rows(1))[:, 1:])
    game = IndexedDataset(["go_train"], folder)[0]
    assert game["ownership"].shape == (25,) and np.isfinite(game["margin"])


def test_a_run_against_a_pool_opens_whole_and_goes_on_as_a_game_of_go():
    shutil.copytree(ROOT / "tests/stored/0.2.0/self_play", "run")
    old, found = checkpoints.load("run/last.safetensors", "models", "training"), {}
    assert list(rl.load_agent("run").bundle.models) == list(old["models"]) == ["policy,value", "fix_policy,fix_value"]

    def look(state):
        found.update(deepcopy({"optimizers": state.agent.optimizers.state_dict(), **state.agent.export()}))
        del found["optimizers"]["gradient_norm"]
        found["counters"] = state.step, state.samples

    opt = rl.parse_options(["--resume", "--out", "run", "--maxepoch", "2", "--schedule", "linear"])
    state = rl.train(opt, {"onStartEpoch": look})
    assert (opt.game, opt.optim, opt.T, opt.rollout_length) == ("go", "ppo", 0.6, 4)
    assert found["counters"] == (old["training"]["state"]["step"], old["training"]["state"]["samples"]) == (1, 8)
    for ours, theirs in [(found["models"], old["models"]), (found["optimizers"], old["training"]["optimizers"])]:
        tensors = [[leaf for leaf in optree.tree_leaves(tree) if torch.is_tensor(leaf)] for tree in (ours, theirs)]
        assert tensors[0] and all(torch.equal(*pair) for pair in zip(*tensors, strict=True))
    assert state.step > 1 and state.best == state.test_errs["elo"]
    assert main(["train", "--resume", "--out", "run", "--maxepoch", "3"]) == 0
