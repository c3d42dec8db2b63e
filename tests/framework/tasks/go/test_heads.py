import numpy as np
import pytest
import torch

import framework as rl
from bundles.go import build_policy_model
from framework.cli import main
from framework.tasks.go.records import GoRecords
from tests.helpers import as_json, lines


@pytest.fixture
def own_games(go_flags):
    return go_flags[2:]  # without the recipe


def test_a_users_own_games_get_the_heads(own_games, capsys):
    run = as_json(capsys, "train", *own_games)["out"]
    assert {"value", "ownership", "score"} < lines(run)[0]["test"].keys()
    assert list(as_json(capsys, "info", run)["models"]) == ["policy,value,ownership,score"]
    assert as_json(capsys, "export", run, "--onnx", "go.onnx")["outputs"][2:] == ["action", "ownership", "score"]
    for flags, kept in [(["--no-with_value"], "policy"), (["--no-with_ownership", "--with_value"], "policy,value")]:
        assert list(rl.load_agent(as_json(capsys, "train", *own_games, *flags)["out"]).bundle.models) == [kept]
    opt = rl.parse_options([*own_games, "--userank"])
    model, crits = build_policy_model(opt)
    assert model(torch.zeros(1, 53, 7, 7))[0].shape == (1, 1, 50)
    assert list(rl.Bundle({"policy": model}, crits).models) == [",".join(crits)] == ["policy,value,ownership,score"]


def test_init_from_brings_the_heads_and_they_can_be_dropped(own_games, capsys):
    as_json(capsys, "train", *own_games, "--out", "start")
    opt = rl.parse_options([*own_games, "--init_from", "start"])
    assert (",".join(build_policy_model(opt)[1]), opt.alpha) == ("policy,value,ownership,score", 0.001)
    opt = rl.parse_options([*own_games, "--init_from", "start", "--no-with_value"])
    agent = GoRecords().new_agent(opt)
    agent.load("start")
    s = torch.rand(2, 42, 7, 7) * (torch.arange(42) < opt.num_planes)[:, None, None]
    before = rl.load_agent("start").bundle.eval().output("policy", s)
    torch.testing.assert_close(agent.bundle.eval().output("policy", s[:, : opt.num_planes]), before)
    assert not rl.parse_options(["--game", "go", "--optim", "ppo", "--init_from", "start"]).with_ownership
    assert main(["train", *own_games, "--init_from", "start", "--feature_type", "extended"]) == 2
    assert "the saved one has planes 42, not 19" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("before", "added", "old_planes"),
    [
        ([], ["--with_ownership", "--userank"], [*range(16)]),
        (["--with_value"], ["--userank", "--feature_type", "tactical", "--with_ownership"], [*range(16), 50, 51, 52]),
        (["--with_value", "--no-with_rank_gap"], ["--with_rank_gap"], [*range(16), 17, 18]),
        (["--userank", "--no-all_ranks", "--with_value"], ["--all_ranks"], [*range(25), 27, 28, 29]),
    ],
)
def test_init_from_adds_heads_and_planes_and_the_outputs_stay(before, added, old_planes, go_flags, own_games, capsys):
    as_json(capsys, "train", *go_flags, *before, "--out", "old")
    opt = as_json(
        capsys, "info", as_json(capsys, "train", *own_games, "--init_from", "old", *added, "--out", "new")["out"]
    )
    assert opt["options"]["alpha"] == 0.001
    old, new = rl.load_agent("old"), GoRecords().new_agent(rl.load_agent("new").opt)
    new.load("old")
    s = torch.rand(3, new.opt.num_planes, 7, 7)
    grown = new.bundle.eval()(s)
    for name, output in old.bundle.eval()(s[:, old_planes]).items():
        np.testing.assert_allclose(grown[name].detach(), output.detach(), atol=1e-5)


def test_ownership_resumes_to_the_same_bits(own_games, capsys):
    flags = ["train", *own_games, "--schedule", "constant"]
    as_json(capsys, *flags, "--out", "whole")
    as_json(capsys, *flags, "--maxepoch", 1, "--out", "parts")
    as_json(capsys, "train", "--resume", "--maxepoch", 2, "--out", "parts")
    assert [line["test"] for line in lines("whole")] == [line["test"] for line in lines("parts")]


def test_mistakes_are_named(own_games, capsys):
    for words, cause in [
        (["train", *own_games, "--with_ownership", "--no-with_value"], "requires --with_value"),
        (
            ["train", *own_games, "--with_ownership", "--model_name", "model-12-parallel-384-n-output-bn"],
            "use a resnet",
        ),
        (["info", "nothing"], "no run, checkpoint or data set"),
        (["info"], "name one"),
    ]:
        assert main(words) == 2
        assert cause in capsys.readouterr().err
