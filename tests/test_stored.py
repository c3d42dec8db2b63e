"""Files written by earlier versions. They are never regenerated: what users stored must keep opening."""

import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

import framework as rl
from forward_models import IndexedDataset
from forward_models.go import FMGo
from framework.tasks.go.records import GoRecords
from tests.helpers import ROOT, lines
from tests.toy_envs import Match

STORED = ROOT / "tests/stored/1"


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
