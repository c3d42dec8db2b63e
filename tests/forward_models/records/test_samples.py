"""What the batches of every game's records hold."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import framework as rl
from forward_models import FMGames, ForwardModelError, IndexedDataset
from forward_models.games.make import as_game
from forward_models.go import FMGo, referee
from forward_models.go.format import GoFormat
from forward_models.records.index import index_games
from forward_models.records.move_lists import MoveLists
from tests.toy_games import write_random_games

TICTACTOE = "examples.games.tictactoe:TicTacToe"


def model_of(game, games_dir, flags=(), **targets):
    """With the records in the order of the data set."""
    if game in ("go", "chess"):
        name, folder, source = (
            "toy" if game == "go" else "chess",
            games_dir,
            games_dir / ("all.sgf" if game == "go" else "all.pgn"),
        )
    else:
        name, folder, source = "d", Path(), write_random_games(game, "games.jsonl", 12)
        index_games([source], name, folder, MoveLists(game), test_fraction=0, replace=True)
    words = ["--datasource", name, "--dataset_dir", folder, "--game", game, "--data_augmentation", *flags]
    dataset = IndexedDataset([f"{name}_train"], folder)
    model = (FMGo if game == "go" else FMGames)(dataset, "train", rl.parse_options(words), **targets)
    by_moves = {tuple(record.moves): record for record in rl.read_games(source, game)}
    return model, [by_moves[tuple(model.format.moves(stored))] for stored in dataset]


def whole_pass(model):
    return model.read(model.plan(0, 0, len(model)))


def one_at(place, shape):
    return np.eye(np.prod(shape))[place].reshape(shape)


@pytest.mark.parametrize(
    ("game", "points", "ours", "actions", "symmetries"),
    [
        ("go", lambda state: state.board == 1 - 2 * state.mover, 7, 50, 8),
        ("chess", lambda state: state.board == 1 - 2 * state.mover, 0, 1858, 1),
        ("connect_four", lambda state: as_game("connect_four").look(state[None]).obs[0, 0], 0, 7, 2),
        ("openspiel:othello", lambda state: np.reshape(state.observation_tensor(), (3, 8, 8))[1], 1, 65, 8),
        (TICTACTOE, lambda state: np.asarray(as_game(TICTACTOE).game.observe(state))[0], 0, 9, 8),
    ],
)
def test_targets_of_ones_own_are_turned_with_the_planes(game, points, ours, actions, symmetries, games_dir):
    model, records = model_of(
        game,
        games_dir,
        targets={"length": lambda record, ply: len(record.moves) - ply, "named": lambda r, ply: "source" in r.info},
        point_targets={"ours": lambda record, ply: points(record.state(ply))},
        action_targets={"policy": lambda record, ply: one_at(record.moves[ply], actions)},
    )
    sample = model.read(model.plan(0, 0, min(len(model), 100)))
    np.testing.assert_array_equal(sample["ours"], sample["s"][:, ours])
    played = sample["a"].reshape(len(sample["s"]))
    np.testing.assert_array_equal(sample["policy"].argmax(1), played)
    assert sample["mask"][np.arange(len(played)), played].all()
    assert sample["named"].all()
    assert len(set(sample["symmetry"])) == symmetries
    for row, (number, ply) in enumerate(zip(sample["record"], sample["ply"], strict=True)):
        assert sample["length"][row] == len(records[number].moves) - ply
        assert sample["symmetry"][row] or played[row] == records[number].moves[ply]


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ({"targets": {"own": lambda *_: np.zeros((7, 7))}}, "would not be turned with the planes: give it in point_"),
        ({"targets": {"own": lambda *_: np.zeros(50)}}, "give it in action_targets"),
        ({"point_targets": {"own": lambda *_: np.zeros(50)}}, r"has shape \(50,\), but the board has \(7, 7\)"),
        ({"targets": {"mask": lambda *_: 0}}, "a batch already has 'mask'"),
        ({"targets": {"own": lambda *_: "text"}}, "must give numbers of one shape"),
    ],
)
def test_a_target_that_would_be_silently_wrong_is_refused(targets, cause, games_dir):
    with pytest.raises(ForwardModelError, match=cause):
        whole_pass(model_of("go", games_dir, **targets)[0])


def test_a_batch_of_go_has_the_mover_the_rank_and_the_legal_moves(games_dir):
    model, records = model_of("go", games_dir, ["--no-data_augmentation"])
    sample = whole_pass(model)
    for row, (number, ply) in enumerate(zip(sample["record"], sample["ply"], strict=True)):
        state = records[number].state(ply)
        legal = state.game.verdicts(state.colour) >= referee.REPEATS
        legal[sample["a"][row]] = True
        np.testing.assert_array_equal(sample["mask"][row], legal)
        assert (sample["mover"][row], sample["rank"][row]) == (state.mover, (3, 7)[state.mover])


def test_a_pass_over_chess_has_each_move_once_with_its_result_and_rating(games_dir):
    model, records = model_of("chess", games_dir, ["--num_forward_models", 5])
    sample = whole_pass(model)
    pairs = list(zip(sample["record"].tolist(), sample["ply"].tolist(), strict=True))
    assert sorted(pairs) == [(number, ply) for number, each in enumerate(records) for ply in range(len(each.moves))]
    for row, (number, ply) in enumerate(pairs):
        info = records[number].info
        rating = info["BlackElo" if ply % 2 else "WhiteElo"].replace("?", "nan")
        expected = [ply % 2, float(rating), info["outcome"] * (-1) ** ply]
        np.testing.assert_array_equal([sample[key][row] for key in ("mover", "rank", "value")], expected)
    hidden = (sample["s"][:, 46, 0, 0] == 0)[~np.isnan(sample["rank"])]
    assert 0.05 < hidden.mean() < 0.15


def test_one_player_and_slow_games_only(games_dir):
    model, records = model_of("chess", games_dir, ["--player", "ANN|Anna", "--min_time", 480])
    sample = whole_pass(model)
    assert {
        (records[number].info["black"], mover) for number, mover in zip(sample["record"], sample["mover"], strict=True)
    } == {("Ann", 1)}


def test_data_sets_are_mixed_in_their_shares_wherever_a_batch_begins():
    for name, count in (("many", 40), ("few", 3)):
        source = write_random_games("connect_four", f"{name}.jsonl", count, seed=count)
        index_games([source], name, ".", MoveLists("connect_four"), test_fraction=0)
    dataset = IndexedDataset(["many_train", "few_train"], ".")
    opt = rl.parse_options([], datasource="many,few", dataset_dir=".", mix=(0.3, 0.7))
    model = FMGames(dataset, "train", opt)

    def rows(start, count):
        sample = model.read(model.plan(0, start, count))
        return Counter(zip(sample["record"].tolist(), sample["ply"].tolist(), strict=True))

    assert sum(count for (number, _), count in rows(7, 1000).items() if number >= 40) == 700
    assert rows(0, 50) == rows(0, 13) + rows(13, 1) + rows(14, 36)
    assert max(rows(0, len(model)).values()) == 1


def test_records_of_a_game_that_has_changed_are_refused():
    game = "tests.toy_games:Pile"
    index_games([write_random_games(game, "g.jsonl", 9)], "d", ".", MoveLists(game), test_fraction=0)
    dataset, opt = IndexedDataset(["d_train"], "."), rl.parse_options([], datasource="d", dataset_dir=".", game=game)
    with pytest.raises(ForwardModelError, match="does not replay"):
        FMGames(dataset, "train", opt, type("Fewer", (type(as_game(game).game),), {"stones": 3}))
    with pytest.raises(ForwardModelError, match="3 actions, but TicTacToe has 9"):
        FMGames(dataset, "train", opt, TICTACTOE)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("60, 5x10 byo-yomi", 460), ("0, 25/600 Canadian", 960), ("2h30m", 9000), ("300, 5 fischer", 500)],
)
def test_time_controls_of_go(text, seconds):
    assert GoFormat().seconds(text) == seconds
