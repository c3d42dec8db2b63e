"""From the records of any game to a player, and on into self-play."""

import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import framework as rl
from bundles import NextMoves
from forward_models import FMGames, IndexedDataset
from framework.cli import main
from tests.helpers import ROOT, as_json, lines, same_weights
from tests.toy_chess import rated_game
from tests.toy_games import FLAGS, TINY, Pile, minimax, write_random_games

PILE = "tests.toy_games:Pile"
SMALL = ["--model_name", "resnet-1x8", "--batchsize", 16, "--epoch_size", 64, "--maxepoch", 1]


def fails(capsys, *words):
    capsys.readouterr()
    assert main(list(map(str, words))) == 2
    return capsys.readouterr().err


def write_perfect_games():
    """From every pile that the first two moves can leave."""
    game, found = Pile(), []
    for opening in np.ndindex(3, 3):
        state, actions = game.initial_state(), []
        while game.result(state) is None:
            value = lambda action: minimax(game, game.next_state(state, action)) * (1 - 2 * state[1])  # noqa: B023, E731
            actions.append(opening[len(actions)] if len(actions) < 2 else max(game.legal_actions(state), key=value))
            state = game.next_state(state, actions[-1])
        found.append(json.dumps({"actions": actions, "opening": " ".join(map(str, opening))}) + "\n")
    Path("games.jsonl").write_text("".join(found))


def test_without_any_result_the_value_misleads_no_search(capsys):
    openings = [[*actions, 0] for actions in np.ndindex(7, 7)]
    Path("games.jsonl").write_text("".join(json.dumps({"actions": each}) + "\n" for each in openings))
    as_json(capsys, "index", "games.jsonl", "--game", "connect_four", "--datasource", "open", "--min_moves", 1)
    flags = ["--model_name", "resnet-1x8", "--batchsize", "16", "--total_steps", "3200", "--out", "run"]
    assert main(["train", "--datasource", "open", *flags]) == 0
    assert "none has a result" in "".join(capsys.readouterr())
    found = rl.load_player("run/last.safetensors").analyze([each[:2] for each in openings])
    assert max(abs(each.value) for each in found) < 0.08


def test_a_game_of_ones_own_is_pretrained_and_goes_on_in_self_play(capsys):
    write_perfect_games()
    as_json(capsys, "index", "games.jsonl", "--game", PILE, "--datasource", "pile", "--test_fraction", 0.3)
    for words in (["train", "--datasource", "pile"], ["index", "games.jsonl", "--datasource", "pile"]):
        assert f"a data set cannot import code by itself: if you trust it, pass --game {PILE}" in fails(capsys, *words)
    flags = ["--model_name", "mlp-1x16", "--epoch_size", 2000, "--batchsize", 32, "--maxepoch", 1]
    as_json(capsys, "train", "--datasource", "pile", "--game", PILE, *flags, "--out", "records")
    assert lines("records")[0]["train"]["1pi@1"] > 85
    policies = []

    def look(state):
        state.agent.save("start.safetensors")
        policies.append(rl.load_player("start.safetensors", game=Pile).analyze([0, 0]).policy)

    options = {name: value for name, value in TINY.items() if name != "model_name"}
    rl.train(rl.parse_options([], game=PILE, init_from="records", out="played", **options), {"onStart": look})
    np.testing.assert_allclose(policies[0], rl.load_player("records", game=PILE).analyze([0, 0]).policy, atol=1e-6)
    assert "1pi@1" in as_json(capsys, "evaluate", "played", "--datasource", "pile", "--game", PILE)


def test_info_imports_no_game(capsys):
    Path("own.py").write_text("from tests.toy_games import Pile")
    as_json(capsys, "index", write_random_games(PILE, "g.jsonl", 9), "--game", "own:Pile", "--datasource", "d")
    del sys.modules["own"]
    found = as_json(capsys, "info", "d")
    assert (found["game"], found["players"].keys(), "own" in sys.modules) == ("own:Pile", {"Ann", "Bo"}, False)


def test_chess_is_added_filtered_and_described(capsys):
    Path("a.pgn").write_text("".join(map(rated_game, range(10))))
    Path("b.pgn").write_text("".join(map(rated_game, range(5, 20))))
    assert "as in --game chess" in fails(capsys, "index", "a.pgn", "--datasource", "d")
    first = as_json(capsys, "index", "a.pgn", "--game", "chess", "--datasource", "d", "--test_fraction", 0.5)
    held_out = {moves.tobytes() for moves in IndexedDataset(["d_test"]).column("moves", 0, 99)}
    second = as_json(capsys, "index", Path("b.pgn").absolute(), "--datasource", "d")
    assert (first["games"], second["games"], second["duplicates"]) == (10, 20, 5)
    assert held_out < {moves.tobytes() for moves in IndexedDataset(["d_test"]).column("moves", 0, 99)}
    assert set(IndexedDataset(["d_train"]).column("source", 0, 99)) == {"a.pgn", "b.pgn"}
    found = as_json(capsys, "info", "d")
    assert (found["time_controls"], found["players"]["Ann"]) == ({"blitz": 10, "slower": 10}, 20)
    assert found["ranks"] == {"1400-1599": 10, "1600-1799": 10, "2000-2199": 16, "unknown": 4}
    words = ["index", "a.pgn", "--game", "chess", "--datasource", "e", "--replace"]
    assert as_json(capsys, *words, "--min_time", 480, "--min_rank", 1530)["skipped"] == {
        "below --min_time": 5,
        "below --min_rank": 1,
        "no rank, with --min_rank": 1,
    }
    assert as_json(capsys, *words, "--player", "bo,b")["games"] == 5
    assert "but of a similar name (first: a.pgn: Bo, B)" in fails(capsys, *words, "--player", "Bo, Bert")
    assert "--board_size is only for Go" in fails(capsys, *words, "--board_size", 9)
    assert "is not a rating" in fails(capsys, *words, "--min_rank", "3d")
    assert "holds games of chess, not of go" in fails(capsys, "index", "a.pgn", "--game", "go", "--datasource", "d")


def test_mirrored_games_are_one_game(capsys):
    Path("g.pgn").write_text("1. 0 1 2. 3 *\n1. 6 5 2. 3 *")
    assert as_json(capsys, "index", "g.pgn", "--game", "connect_four", "--datasource", "d")["duplicates"] == 1


@pytest.mark.parametrize("version", [1, 2, 3])
def test_games_are_added_to_a_stored_data_set_of_go(version, capsys):
    Path("dataset").mkdir()
    for partition in ("train", "test"):
        shutil.copyfile(ROOT / f"tests/stored/{version}/games.h5", f"dataset/d_{partition}.h5")
    Path("g.sgf").write_text("(;SZ[5]TM[600]PC[here];B[aa];W[bb];B[cc])")
    assert as_json(capsys, "index", "g.sgf", "--datasource", "d")["games"] == 3
    assert as_json(capsys, "info", "d")["time_controls"] == {"rapid": 1, "unknown": 2}
    assert as_json(capsys, "train", "--datasource", "d", *SMALL)["samples"] == 64


def test_data_sets_that_cannot_be_mixed_are_refused(games_dir, capsys):
    for name, fraction in (("a", 0.3), ("b", 0.6)):
        as_json(
            capsys, "index", games_dir / "all.pgn", "--game", "chess", "--datasource", name, "--test_fraction", fraction
        )
    assert "held out in one of the data sets and trained on in another" in fails(capsys, "train", "--datasource", "a,b")
    assert "hold different games" in fails(capsys, "train", "--datasource", "toy,chess", "--dataset_dir", games_dir)
    assert "--mix has 2 shares" in fails(capsys, "train", "--datasource", "a", "--mix", "1,2")
    assert "holds games of chess, not of go" in fails(capsys, "train", "--datasource", "a", "--game", "go")


@pytest.mark.parametrize(
    ("run", "by"), [("chess_run", "ply"), ("chess_run", "rank"), ("chess_run", "player"), ("go_run", "handicap")]
)
def test_the_groups_add_up_to_the_whole(run, by, request, capsys):
    found = as_json(capsys, "evaluate", request.getfixturevalue(run), "--by", by, "--epoch_size_test", 10_000)
    counts = [group["positions"] for group in found["groups"].values()]
    for metric in ("policy", "1pi@1"):
        mean = np.average([group[metric] for group in found["groups"].values()], weights=counts)
        assert mean == pytest.approx(found[metric], rel=1e-4)
    assert next(iter(found["groups"])) == {"ply": "0-9", "rank": "1400-1599", "player": "Ann", "handicap": "0"}[by]


def test_a_group_has_what_an_evaluation_of_it_alone_gives(chess_run, capsys):
    group = as_json(capsys, "evaluate", chess_run, "--by", "player")["groups"]["Cy"]
    alone = as_json(capsys, "evaluate", chess_run, "--player", "Cy")
    assert {name: group[name] for name in alone} == pytest.approx(alone, rel=1e-4)
    assert "chess has no handicaps" in fails(capsys, "evaluate", chess_run, "--by", "handicap")


@pytest.mark.parametrize("game", ["connect_four", "go"])
def test_kept_games_are_written_once_and_can_be_learned_from(game, games_dir, capsys):
    options = {**TINY, "game": game, "keep_games": 0.5, "total_steps": 960, "epoch_size": 480, "episodes": 2}
    options |= {"board_size": 5, "model_name": "resnet-1x8"} if game == "go" else {}

    def run(out, *tables):
        return rl.train(rl.parse_options(["--resume", "--out", out], **options), *tables)

    def crash(state):
        if state.samples > 800:
            raise RuntimeError("killed")

    run("whole")
    with pytest.raises(RuntimeError, match="killed"):
        run("cut", {"onUpdate": crash})
    run("cut")
    text = Path("whole/games.jsonl").read_text()
    assert Path("cut/games.jsonl").read_text() == text
    size = ["--board_size", 5] if game == "go" else []
    report = as_json(capsys, "index", "whole", "--game", game, *size, "--datasource", "d", "--test_fraction", 0.5)
    assert report["games"] + report["duplicates"] == text.count("\n") > 5
    for line, record in zip(map(json.loads, text.splitlines()), rl.read_games("whole/games.jsonl", game), strict=True):
        assert record.moves == line["actions"]
        assert record.info["result"][0] in {1: "B1", -1: "W0", 0: "1"}[line["score"]]
    assert as_json(capsys, "evaluate", "whole", "--datasource", "d")["1pi@1"] > 0
    other = ["--datasource", "chess", "--dataset_dir", games_dir]
    assert "does not play the game of the data set" in fails(capsys, "evaluate", "whole", *other)


def test_the_games_of_a_match_are_indexed_with_their_players(go_run, capsys):
    as_json(capsys, "match", go_run, "random", "--games", 2, "--handicap", 2, "--out", "m")
    from_json, from_sgf = rl.read_games("m/games.jsonl"), rl.read_games(sorted(Path("m").glob("*.sgf")))
    described = [
        sorted((str(game.state(-1)), game.info["white"], game.info["result"], game.info["komi"]) for game in games)
        for games in (from_json, from_sgf)
    ]
    assert described[0] == described[1]
    assert [game.info["opening"] for game in rl.read_games(["m/games.jsonl", "m/game-0001.sgf"])] == [4, 4, 4]


def test_the_pgn_of_a_match_marks_its_random_openings(chess_run, capsys):
    as_json(capsys, "match", chess_run, "random", "--games", 1, "--out", "m")
    (game,) = rl.read_games("m/games.pgn", "chess")
    assert game.stored["movers"][:5].tolist() == [-1, -1, -1, -1, 0]


def test_the_size_of_the_search_and_of_the_batches_may_change_on_resuming(games_dir, capsys):
    as_json(capsys, "train", "--game", "connect_four", *FLAGS, "--out", "run")
    words = ["--resume", "--out", "run", "--total_steps", "600", "--simulations", "6", "--batchsize", "4"]
    sizes = set()
    rl.train(rl.parse_options(words), {"onUpdate": lambda state: sizes.add(len(state.sample["s"]))})
    assert (sizes, json.loads(Path("run/options.json").read_text())["simulations"]) == ({4}, 6)
    assert "goes on with --simulations 6, where it had 4" in capsys.readouterr().out
    seen = []
    for more in (SMALL, ["--resume", "--maxepoch", 2, "--batchsize", 8]):
        opt = rl.parse_options(["--datasource", "chess", "--dataset_dir", games_dir, "--out", "records", *more])
        rl.train(
            opt, {"onUpdate": lambda state: seen.extend((1000 * state.sample["record"] + state.sample["ply"]).tolist())}
        )
    assert len(set(seen)) == len(seen) == 128


def test_a_run_on_records_resumes_to_the_same_bits(games_dir):
    def run(out, *tables):
        words = ["--datasource", "chess", "--dataset_dir", games_dir, *SMALL, "--maxepoch", 2, "--resume", "--out", out]
        return rl.train(rl.parse_options(words), *tables).agent.bundle

    with pytest.raises(KeyboardInterrupt):
        run("cut", {"onUpdate": lambda state: state.step == 3 and signal.raise_signal(signal.SIGTERM)})
    assert same_weights(run("cut"), run("whole"))


def test_a_script_teaches_its_own_network_soft_targets():
    main(["index", write_random_games("connect_four", "g.jsonl", 30), "--game", "connect_four", "--datasource", "d"])
    opt = rl.parse_options([], datasource="d", epoch_size=3000, maxepoch=1, batchsize=16, alpha=0.005, optimizer="adam")
    soft = np.array([0.1, 0, 0.1, 0.6, 0.1, 0, 0.1])
    agent = rl.make_agent(
        "connect_four", opt, bundle=rl.Bundle(nn.Sequential(nn.Flatten(), nn.Threshold(2, 1), nn.Linear(126, 7)))
    )

    def generate(_, partition):
        return FMGames(IndexedDataset([f"d_{partition}"]), partition, opt, action_targets={"policy": lambda *_: soft})

    out = rl.run_rl(agent, {"forward_model_generator": generate}).out
    np.testing.assert_allclose(rl.load_player(out, bundle=agent.bundle).analyze([1, 2]).policy, soft, atol=0.05)


def test_symmetries_are_the_default_only_for_few_moves(monkeypatch):
    main(["index", write_random_games("connect_four", "g.jsonl", 30), "--game", "connect_four", "--datasource", "d"])
    assert rl.parse_options([], datasource="d").data_augmentation
    monkeypatch.setattr("framework.tasks.games.records.PLENTY", 100)
    assert not rl.parse_options([], datasource="d").data_augmentation


def test_the_loss_by_hand():
    logits, mask = torch.tensor([[1.0, 3.0, 4.0]]).log(), torch.tensor([[True, True, False]])
    hard, soft = torch.tensor([1]), torch.tensor([[0.25, 0.25, 0.5]])
    assert NextMoves()(logits, hard, mask).item() == pytest.approx(np.log(8 / 3))
    assert NextMoves()(logits, soft).item() == pytest.approx(np.log([8, 8 / 3, 2]) @ [0.25, 0.25, 0.5])
    assert NextMoves(among_legal=True)(logits, soft, mask).item() == pytest.approx(np.log([4, 4 / 3]).mean())
    assert [NextMoves().metrics(logits, hard, each)["1pi@1"] for each in (None, mask)] == [0, 100]


def test_chess_as_onnx(chess_run, capsys):
    as_json(capsys, "export", chess_run, "--onnx", "chess.onnx")
    session, player = onnxruntime.InferenceSession("chess.onnx"), rl.load_player(chess_run)
    analysis = player.analyze(["e4"])
    inputs = {"s": player.observe([["e4"]]), "mask": analysis.policy[None] > 0}
    _, value, action = session.run(None, inputs)
    assert (action[0], value[0]) == (analysis.action, pytest.approx(analysis.value, abs=1e-4))
    metadata = session.get_modelmeta().custom_metadata_map
    assert (metadata["game"], json.loads(metadata["action_space"])["n"]) == ("chess", 1858)
    space = {"kind": "Box", "low": None, "high": None, "shape": [48, 8, 8], "dtype": "float32"}
    assert json.loads(metadata["observation_space"]) == space


def test_go_as_onnx_is_small_and_takes_any_board(capsys):
    as_json(capsys, "export", "builtin", "--onnx", "go.onnx")
    data, player = Path("go.onnx").read_bytes(), rl.load_player("builtin", board_size=9)
    assert (len(data) < 3_000_000, str(ROOT).encode() in data) == (True, False)
    outputs = onnxruntime.InferenceSession(data).run(["score", "ownership"], {"s": player.observe([["E5", "C3"]])})
    analysis = player.analyze(["E5", "C3"])
    np.testing.assert_allclose([*outputs[0], *outputs[1][0]], [analysis.score, *analysis.ownership], atol=1e-3)
