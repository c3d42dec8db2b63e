import json
import signal
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import framework as rl
from examples.games.tictactoe import TicTacToe
from framework.acting.search.ratings import elo_gap
from framework.cli import main
from framework.io import checkpoints
from tests.helpers import as_json, lines, python, same_weights
from tests.toy_games import FLAGS, TINY, Pile, minimax, train

GO = {**TINY, "game": "go", "board_size": 5, "total_steps": 400, "epoch_size": 400, "episodes": 2}
del GO["model_name"]


class TakeAway(Pile):
    """Without the second move, a multiple of four loses."""

    def next_state(self, state, action):
        left = state[0] - action - 1
        return left, 1 - state[1] if left else state[1]


@pytest.mark.parametrize("game", [Pile(), TakeAway()])
def test_the_network_alone_learns_perfect_play(game):
    sizes = {"total_steps": 4000, "epoch_size": 1000, "num_forward_models": 32, "simulations": 8, "episodes": 40}
    state = train(game, **sizes, batchsize=32, alpha=0.02)
    player = rl.load_player(state.out, game=game)
    for moves in ([], [0], [1], [0, 0], [0, 1], [1, 1], [2], [2, 0], [2, 2], [2, 1]):
        position = player.game.replay([moves])[0]
        analysis, best = player.analyze(moves), minimax(game, position)
        assert minimax(game, game.next_state(position, analysis.action)) == best
        assert analysis.value * best * (1 - 2 * game.to_move(position)) > 0.3


def test_the_rating_builds_on_each_snapshot_that_it_beat():
    state = train("connect_four", total_steps=12_000, epoch_size=2000, num_forward_models=64, batchsize=64, episodes=40)
    rating, promotions = 0, 0
    for test in (line["test"] for line in lines(state.out)):
        assert test["elo"] == pytest.approx(rating + elo_gap(test["win_percent"] / 100, 40))
        if test["win_percent"] >= 65:
            rating, promotions = test["elo"], promotions + 1
    assert promotions
    assert elo_gap(1, 4) == pytest.approx(400 * np.log10(9))


@pytest.mark.parametrize("spoilt", [False, True])
def test_the_last_weights_are_kept_unless_the_best_rated_clearly_beat_them(spoilt):
    def spoil(state):
        if spoilt and state.epoch == 4:
            state.agent.set_lr(0)
            for weight in state.agent.bundle.parameters():
                weight.data.zero_()

    sizes = {"total_steps": 4000, "epoch_size": 1000, "num_forward_models": 32, "simulations": 2, "episodes": 40}
    state = train(TakeAway(), {"onStartEpoch": spoil}, **sizes, batchsize=32, alpha=0.02)
    epoch = checkpoints.load(state.out, "selection")["selection"]["epoch"]
    assert (epoch < state.epoch) == spoilt and state.best == lines(state.out)[epoch - 1]["test"]["elo"]


@pytest.mark.parametrize("game", ["tests.toy_games:Pile", "connect_four", "openspiel:tic_tac_toe", "go"])
def test_a_run_resumes_to_the_same_bits(game, monkeypatch):
    monkeypatch.setattr("framework.streams.rating.CLEAR_WIN", 0)
    options = {**GO, "model_name": "resnet-1x8"} if game == "go" else {**TINY, "game": game}
    options |= {"total_steps": 720, "epoch_size": 240, "replay_capacity": 150, "ema": 0.5}

    def run(out, *tables):
        return rl.train(rl.parse_options(["--resume", "--out", out], **options), *tables)

    whole = run("whole")
    cuts = [("onStart", 1), ("onUpdate", 2), ("onForward", 2), ("onEndEpoch", 1), ("onUpdate", 3)]
    for callback, calls in cuts:
        count = iter(range(calls - 1, -(10**6), -1))
        with pytest.raises(KeyboardInterrupt):
            run("cut", {callback: lambda state, count=count: next(count) or signal.raise_signal(signal.SIGTERM)})
    assert same_weights(run("cut").agent.bundle, whole.agent.bundle)
    assert [line | {"seconds": 0} for line in lines("cut")] == [line | {"seconds": 0} for line in lines("whole")]


@pytest.mark.slow
def test_a_run_of_two_ranks_goes_on_in_one(capsys):
    done = python("-m", "framework", "train", "--game", "connect_four", *FLAGS, "--nGPU", 2, "--out", "run")
    assert done.returncode == 0, done.stderr
    saved = checkpoints.load("run/last.safetensors", "training")["training"]
    assert saved["stream"]["games"]["moves"] != saved["other_ranks"][0]["stream"]["games"]["moves"]
    assert as_json(capsys, "train", "--resume", "--out", "run", "--total_steps", 384)["step"] > saved["state"]["step"]


def test_callbacks_see_the_targets_and_the_users_own_models_learn():
    models = {"policy": nn.Linear(12, 3), "value": nn.Sequential(nn.LazyLinear(1), nn.Flatten(0))}
    samples, before = [], models["policy"].weight.clone()
    state = train(Pile(), {"onUpdate": lambda state: samples.append(state.sample)}, bundle=rl.Bundle(models))
    for sample in samples:
        torch.testing.assert_close(sample["policy"].sum(1), torch.ones(16), atol=2e-3, rtol=0)
        assert sample["mask"].sum(1).tolist() == sample["s"].argmax(1).clamp(max=3).tolist()
        assert (sample["value"][sample["s"][:, 1] == 1] == 1).all()  # whoever faces the last stone wins
    assert len(samples) == state.step > 20
    assert not torch.equal(before, models["policy"].weight)
    assert rl.load_player(state.out, 50, Pile, bundle=rl.Bundle(models)).analyze([2, 2, 2]).action == 1


def test_an_encoder_goes_under_the_default_heads_and_a_network_exports(capsys):
    own = ["--encoder", "tests.toy_games:encoder"]
    as_json(capsys, "train", "--game", "connect_four", *FLAGS[:-2], *own, "--out", "own")
    assert as_json(capsys, "match", "own", "--opponent", "own", "--games", 2, *own)["win_rate"] == 0.5
    for name in ("mlp-1x8", "resnet-1x8"):
        as_json(capsys, "train", "--game", "connect_four", *FLAGS, "--model_name", name, "--out", name)
        assert as_json(capsys, "export", name, "--onnx", "four.onnx")["outputs"] == ["policy", "value", "action"]


def test_go_starts_from_records_and_a_network_without_a_value_gains_one(go_flags, go_run, capsys):
    as_json(capsys, "train", *go_flags, "--out", "plain")
    for start in ("plain", go_run):
        policies = []

        def look(state, policies=policies):
            state.agent.save("start.safetensors")
            policies.append(rl.load_player("start.safetensors").analyze([12, 7]).policy)

        state = rl.train(rl.parse_options([], init_from=start, **GO), {"onStart": look})
        np.testing.assert_allclose(policies[0], rl.load_player(start, board_size=5).analyze([12, 7]).policy, atol=1e-5)
        assert state.step
        assert f"fresh: {'value, ' * (start == 'plain')}ownership, score\n" in capsys.readouterr().out
    flags = ["--games", 2, "--simulations", 4, "--opponent_simulations", 0]
    assert as_json(capsys, "match", state.out, "--opponent", "plain", *flags)["games"] == 2
    assert as_json(capsys, "match", state.out, "--opponent", "random", "--games", 2)["games"] == 2
    assert main(["match", "plain", "--opponent", "random", "--simulations", "4"]) == 2
    assert "search needs a value" in capsys.readouterr().err


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    return str(rl.train(rl.parse_options([], game="connect_four", out=tmp_path_factory.mktemp("four"), **TINY)).out)


def test_a_player_analyzes_the_moves_so_far(four):
    alone, searching = rl.load_player(four).analyze([]), rl.load_player(four, 100).analyze(np.array([0, 6, 0, 6, 0, 6]))
    assert (alone.action, alone.visits.sum(), alone.policy.sum()) == (alone["policy"].argmax(), 0, pytest.approx(1))
    assert (searching.action, searching.value, searching.visits.argmax(), searching.visits.sum()) == (0, 1, 0, 100)
    for moves, cause in (
        ([0] * 7, "move 7, 0, is not legal"),
        ([7], "move 1"),
        ([-1], "move 1"),
        ([0, 1] * 3 + [0], "over"),
    ):
        with pytest.raises(rl.UsageError, match=cause):
            rl.load_player(four).analyze(moves)
    with pytest.raises(rl.UsageError, match="is not a player of TicTacToe"):
        rl.load_player(four, game=TicTacToe())


def test_a_checkpoint_does_not_import_its_game_by_itself(capsys):
    as_json(capsys, "train", "--game", "tests.toy_games:Pile", *FLAGS, "--out", "run")
    with pytest.raises(rl.UsageError, match=r"pass --game tests\.toy_games:Pile"):
        rl.load_player("run")
    assert "win_percent" in as_json(capsys, "evaluate", "run", "--game", "tests.toy_games:Pile", "--simulations", 0)


def test_each_side_of_a_match_has_its_own_simulations(four, capsys):
    flags = ["match", four, "--games", 20, "--simulations"]
    assert as_json(capsys, *flags, 8, "--opponent", four)["win_rate"] == 0.5
    assert as_json(capsys, *flags, 0, "--opponent", four, "--opponent_simulations", 200)["win_rate"] < 0.25
    result = as_json(capsys, *flags, 200, "--opponent", "random", "--out", "games")
    with open("games/games.jsonl") as file:
        games = sorted(map(json.loads, file), key=lambda game: game["number"])
    ends = (game := rl.load_player(four).game).look(game.replay([each["actions"] for each in games])).result
    assert [each["score"] for each in games] == (ends * ([1, -1] * 10)).tolist()
    assert result["wins"] == sum(each["score"] > 0 for each in games) > 17


def test_a_person_plays_in_the_terminal(four, monkeypatch, capsys):
    typed = iter(["undo", "9", "3", "undo", "hint", " 0 ", *"0123456" * 20])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    assert main(["play", four, "--json"]) == 0
    out, shown = capsys.readouterr()
    assert (json.loads(out)["actions"][0], json.loads(out)["result"]) == (0, -1)
    for text in ("no move to undo", "'9' is not a legal move", "Moyo would play", "0 1 2 3 4 5 6", "You lose."):
        assert text in shown
    monkeypatch.setattr("builtins.input", lambda prompt: "quit")
    assert len(as_json(capsys, "play", four, "--second")["actions"]) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train --optim alphazero", "no game is named"),
        ("train --game connect_four --simulations 0", "at least 2 --simulations"),
        ("train --game connect_four --asynchronous", "ignores --asynchronous"),
        ("train --game connect_four --board_size 9", "on a game other than Go ignores --board_size"),
        ("train --game connect_four --replay_capacity 100000000000", "--replay_capacity"),
        ("train --game go --model_name model-12-parallel-384-n-output-bn", "needs a logit for the pass"),
        ("match RUN --opponent gnugo", "connect_four has no engines"),
        ("match RUN --opponent random --komi 3", "--komi is only for Go"),
        ("match RUN --opponent random --opponent_simulations 3", "is for a checkpoint"),
        ("gtp RUN", "not a network for Go"),
    ],
)
def test_mistakes_are_named(words, cause, four, capsys):
    assert main(words.replace("RUN", four).split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("defaults", [{}, {"optim": "ppo"}])
def test_a_released_script_keeps_its_own_flags_of_these_names(defaults):
    @dataclass
    class Own:
        game: int = 3
        simulations: str = "many"

    opt = rl.parse_options(["--game", "4"], extra=Own, **defaults)
    assert (opt.game, opt.simulations, opt.optim) == (4, "many", defaults.get("optim", "supervised"))
