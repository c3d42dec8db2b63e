"""A KataGo network in the place of a checkpoint."""

import io
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import framework as rl
from bundles import BundleError
from framework.cli import main
from tests.helpers import as_json, lines, same_weights
from tests.toy_katago import Toy


@pytest.fixture
def net():
    return Toy(15).save("my net.bin.gz")


@pytest.fixture
def fine_tuning(games_dir, net):
    sizes = {"batchsize": 16, "epoch_size": 64, "epoch_size_test": 16, "maxepoch": 2, "device": "cpu"}
    return {"datasource": "toy", "dataset_dir": games_dir, "init_from": net, **sizes}


def train(*tables, **options):
    return rl.train(rl.parse_options([], **options), *tables)


def test_the_commands_take_it(net, games_dir, capsys, monkeypatch):
    assert as_json(capsys, "info", net)["name"] == "toy-net"
    assert as_json(capsys, "evaluate", net, "--datasource", "toy", "--dataset_dir", games_dir, "--by", "ply")["groups"]
    Path("game.sgf").write_text("(;SZ[7]KM[6.5];B[dd];W[cc];B[dc])")
    assert main(["review", net, "game.sgf", "--simulations", "4"]) == 0
    assert Path("review.html").stat().st_size
    Path("unpacked").write_bytes(Toy().content)
    found = as_json(capsys, "match", f"{net}@4", "unpacked", "--board_size", 5, "--games", 2, "--out", "m")
    assert len(list(Path("m").rglob("*.sgf"))) == 2, found
    monkeypatch.setattr(
        "sys.stdin", io.StringIO("boardsize 7\nkata-set-rules japanese\ngenmove b\nfinal_score\nquit\n")
    )
    assert main(["gtp", net, "--simulations", "4"]) == 0
    assert [answer[0] for answer in capsys.readouterr().out.split("\n\n") if answer] == ["="] * 5
    monkeypatch.setattr("sys.stdin", io.StringIO("D4\nquit\n"))
    assert main(["play", net, "--board_size", "7", "--simulations", "0"]) == 0
    assert " 4 . . . X . . . 4" in capsys.readouterr().out


def test_its_export_takes_any_board(net, capsys):
    assert as_json(capsys, "export", net, "--onnx", "net.onnx")["error"] < 1e-4
    Path("game.sgf").write_text("(;SZ[9]KM[6.5];B[dd];W[cc])")
    player, state = rl.load_player(net), next(rl.read_games("game.sgf")).state(2)
    (score,) = onnxruntime.InferenceSession("net.onnx").run(["score"], {"s": player.observe(state=state)[None]})
    assert score[0] == pytest.approx(player.analyze(state=state).score, abs=1e-3)


def test_a_player_follows_the_komi_and_the_rules_of_each_position(net):
    texts = ["KM[6.5]RU[Japanese]", "KM[6.5]RU[Chinese]", "KM[6.5]RU[AGA]", "KM[0.5]RU[AGA]"]
    Path("games.sgf").write_text("".join(f"(;SZ[7]{text};B[dd];W[cc])" for text in texts))
    states = [record.state(2) for record in rl.read_games("games.sgf")]
    together = [each.score for each in rl.load_player(net).analyze(states=states)]
    assert together == pytest.approx([rl.load_player(net).analyze(state=state).score for state in states], abs=1e-4)
    assert len(set(np.round(together, 3))) == 4
    assert rl.load_player(net, rules="chinese").analyze(state=states[0]).score == pytest.approx(together[1], abs=1e-4)


def test_fine_tuning_with_ranks_begins_as_the_network_and_keeps_its_values(fine_tuning, net):
    start, seen = rl.load_agent(net).bundle.eval(), []

    def look(state):
        s = state.sample["s"]
        plain = torch.cat([s[:, :41], s[:, -2:]], 1)
        if state.signature == "test" and not state.epoch:
            torch.testing.assert_close(state.agent.bundle(s), start(plain))
        if state.signature == "train":
            seen.append("policy" not in state.sample)
            for name in ("value", "ownership", "score"):
                torch.testing.assert_close(
                    state.sample[name][::4], start.output(name, plain[::4]), atol=2e-3, rtol=2e-3
                )

    state = train({"onSample": look}, **fine_tuning, userank=True, data_augmentation=False, bfloat16=False, out="run")
    assert (seen, state.opt.recipe) == ([True] * 8, "katago")
    scores = [rl.load_player("run/last.safetensors", rank=rank).analyze().score for rank in ("3d", "7d")]
    assert scores[0] != scores[1]


def test_a_run_resumes_to_the_bit_and_stands_alone(fine_tuning, net, games_dir, capsys, monkeypatch):
    whole = train(**fine_tuning, out="whole")

    def interrupt(state):
        if state.epoch == 2:
            raise RuntimeError("killed")

    with pytest.raises(RuntimeError, match="killed"):
        train({"onUpdate": interrupt}, **fine_tuning, out="parts")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert same_weights(train(resume=True, out="../parts").agent.bundle, whole.agent.bundle)
    Toy(15, seed=1).save(f"../{net}")
    with pytest.raises(rl.UsageError, match="--teacher is not the network that the run began with"):
        train(resume=True, out="../parts", maxepoch=3)
    Path("..", net).unlink()
    assert as_json(capsys, "evaluate", "../whole/last.safetensors")["policy"] == lines("../whole")[-1]["test"]["policy"]
    again = train(**fine_tuning | {"init_from": "../whole", "maxepoch": 1}, out="again")
    assert again.opt.alpha == whole.opt.alpha
    assert "teacher:   ../whole for 0%" in capsys.readouterr().out


def test_the_same_command_resumes_and_a_repeat_follows_its_own_start(fine_tuning, capsys):
    train(**fine_tuning, out="run", resume=True)
    assert train(**fine_tuning | {"maxepoch": 3}, out="run", resume=True).step == 12
    train(config="run", init_from=Toy(15, seed=1).save("other.gz"), out="repeat")
    assert "teacher:   other.gz for 0%" in capsys.readouterr().out


@pytest.mark.parametrize(("flags", "kept"), [({}, "012"), ({"freeze": 0}, ""), ({"freeze": 0.3}, "01")])
def test_the_first_blocks_are_frozen(fine_tuning, net, flags, kept):
    train(**fine_tuning, **flags, out="run")
    before, after = (rl.load_agent(name).bundle.state_dict() for name in (net, "run/last.safetensors"))
    moved = {key.split(".")[3] for key in before if ".trunk." in key and not torch.equal(before[key], after[key])}
    assert set("01234") - moved == set(kept)


@pytest.mark.parametrize("job", [{"game": "go", "simulations": 2}, {"game": "go", "optim": "ppo"}])
def test_self_play_starts_from_it_gently(net, job):
    sizes = {"board_size": 5, "num_forward_models": 4, "total_steps": 400, "epoch_size": 400, "device": "cpu"}
    state = train(init_from=net, out="run", batchsize=16, episodes=2, **job, **sizes)
    assert state.step and state.opt.alpha < 1e-4
    weights = [rl.load_agent(name).bundle.models.state_dict() for name in (net, "run/last.safetensors")]
    assert 0 < max((weight - weights[1][key]).abs().max() for key, weight in weights[0].items()) < 0.01


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nstep": 3}, "keeps its own"),
        ({"feature_type": "tactical"}, "keeps its own"),
        ({"with_value": False}, "keeps its own"),
        ({"init_from": None, "freeze": 0.5}, "only to a KataGo network"),
        ({"channels": 64}, "only to a resnet"),
        ({"init_from": None, "model_name": "katago"}, "needs --init_from"),
    ],
)
def test_what_would_change_the_network_is_refused(fine_tuning, change, cause):
    with pytest.raises((rl.UsageError, BundleError), match=cause):
        train(**fine_tuning | change)


def test_a_run_does_not_write_over_it(fine_tuning, net):
    shutil.copy(net, "copy")
    with pytest.raises(rl.UsageError, match=r"--teacher_outputs .* not a database"):
        train(**fine_tuning, teacher_outputs=net)
    assert Path(net).read_bytes() == Path("copy").read_bytes()
