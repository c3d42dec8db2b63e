"""A position from Python."""

import pickle
from collections import Counter
from pathlib import Path

import chess
import numpy as np
import pyspiel
import pytest

import framework as rl
from forward_models import IndexedDataset
from framework.tasks.task import task_of
from tests.helpers import as_json
from tests.toy_games import TINY


@pytest.mark.parametrize(("run", "game", "file"), [("go_run", "go", "all.sgf"), ("chess_run", "chess", "all.pgn")])
def test_a_player_sees_a_records_position_as_training_did(run, game, file, games_dir, request):
    player = rl.load_player(request.getfixturevalue(run))
    opt = player.agent.opt
    dataset = IndexedDataset([f"{opt.datasource}_test"], games_dir)
    model = task_of(opt).samples(opt, dataset, "test")
    sample, by_moves = (
        model.read(model.plan(0, 0, 60)),
        {tuple(each.moves): each for each in rl.read_games(games_dir / file, game)},
    )
    places = [
        (by_moves[tuple(model.format.moves(dataset[number]))], ply)
        for number, ply in zip(sample["record"], sample["ply"], strict=True)
    ]
    np.testing.assert_array_equal(player.observe(states=[record.state(ply) for record, ply in places]), sample["s"])
    np.testing.assert_array_equal(player.observe([record.moves[:ply] for record, ply in places]), sample["s"])
    np.testing.assert_array_equal(player.observe([record.names.copy()[:ply] for record, ply in places]), sample["s"])


def test_an_analysis_can_be_changed_and_a_move_of_the_wrong_type_is_named(chess_run):
    analysis = (player := rl.load_player(chess_run)).analyze([])
    assert (analysis._replace(value=2).value, analysis._replace(value=2).name) == (2, analysis.name)
    with pytest.raises(rl.UsageError, match="move 1 is a Move: give a number or a name"):
        player.analyze([chess.Move.from_uci("e2e4")])


@pytest.mark.parametrize("simulations", [0, 8, 80])
def test_a_batch_is_analyzed_as_its_positions_are(simulations, chess_run):
    player, games = rl.load_player(chess_run, simulations), [[], ["e4"], ["e2e4", "e5", "Nf3"]]
    for moves, found in zip(games, player.analyze(games), strict=True):
        action, policy, value, visits = alone = player.analyze(moves)
        assert (found.action, found["variation"], visits.sum()) == (action, alone.variation, simulations)
        np.testing.assert_allclose([found.value, *found.policy], [value, *policy], atol=1e-4)
        assert found.variation[0] == action
        assert len(found.variation) > (simulations > 8)
        player.observe([*moves, found.name, *found.variation[1:]])  # they are legal
    assert pickle.loads(pickle.dumps(alone)).name == alone.name


def test_every_form_of_a_chess_position(chess_run):
    player, board = rl.load_player(chess_run, 100), chess.Board()
    for name in ("f3", "e5", "g4"):
        board.push_san(name)
    np.testing.assert_array_equal(player.observe(state=board), player.observe("f3 e5 g4"))
    found = player.analyze(["Ke2", "Ke7", "Ke1", "Ke8", "f3", "e5", "g4"][4:], state=chess.STARTING_FEN)
    assert (found.name, found.value, player.analyze(state=board.fen()).name) == ("Qh4#", 1, "Qh4#")
    assert player.analyze(["Nf3", "Nf6", "Ng1", "Ng8"] * 2).visits.sum() == 100  # nobody has claimed the draw
    for arguments, cause in (({"moves": [[], ["e5"]]}, "position 1: move 1, 'e5'"), ({"state": 3}, "not a int")):
        with pytest.raises(rl.UsageError, match=cause):
            player.analyze(**arguments)
    rated = rl.load_player(chess_run, rank=1500).observe(["e4"])
    assert rated[44:, 0, 0].tolist() == [-1, -1, 1, 1]
    with pytest.raises(rl.UsageError, match="--komi is only for Go"):
        rl.load_player(chess_run, komi=3)


def test_a_state_of_openspiel():
    out = rl.train(rl.parse_options([], game="openspiel:tic_tac_toe", **TINY)).out
    player, state = rl.load_player(out, 50), pyspiel.load_game("tic_tac_toe").new_initial_state()
    for action in (0, 3, 1, 4):
        state.apply_action(action)
    assert (player.analyze(state=state).action, player.analyze(["x(0,0)", 3, 1, 4]).action) == (2, 2)
    with pytest.raises(rl.UsageError, match="is not a state of openspiel:tic_tac_toe"):
        player.analyze(state=pyspiel.load_game("hex").new_initial_state())


def test_go_has_a_score_and_owners_that_follow_the_record_and_the_keywords():
    Path("g.sgf").write_text("(;SZ[9]KM[0.5]RU[Chinese]AB[cc][gg][cg][gc];W[ee];B[eg];W[];B[])")
    (record,) = rl.read_games("g.sgf")
    found = rl.load_player("builtin", 8).analyze(record.moves[:2])
    assert (record.names[:2], found.ownership.shape, found.score < 0, found.ownership[20] < 0) == (
        ["E5", "E3"],
        (81,),
        True,
        True,
    )
    assert rl.load_player("builtin").analyze(state=record.state(-1)).score < 0

    def komi_plane(**keywords):
        return 7.5 * rl.load_player("builtin", **keywords).observe(state=record.state(2))[-1, 0, 0]

    assert [komi_plane(), komi_plane(komi=3), komi_plane(rules="aga")] == pytest.approx([4.5, 7, 3.5])
    assert rl.load_player("builtin").analyze(["Q16", "d4"]).name[0] in "CDQR"


def test_a_player_samples_its_policy(chess_run):
    player, moves = (
        rl.load_player(chess_run, sample=True, seed=0),
        ["e4", "e5", "Nf3", "Nc6", "Bb5", "a6", "Ba4", "Nf6"],
    )
    found = player.analyze([moves] * 1000)
    counts = Counter(each.action for each in found)
    assert np.abs([counts[action] / 1000 - chance for action, chance in enumerate(found[0].policy)]).max() < 0.04
    assert len(counts) > 15
    with pytest.raises(rl.UsageError, match="--T is the temperature of --sample"):
        rl.load_player(chess_run, T=0.5)


def test_sampled_games_differ_and_do_not_depend_on_how_the_match_is_cut_up(chess_run, capsys):
    words = ["match", chess_run, chess_run, "--sample", "--opening_moves", 0, "--out"]
    as_json(capsys, *words, "whole", "--games", 4)
    for games in (1, 4):
        as_json(capsys, *words, "parts", "--games", games)
    whole, parts = (
        sorted(game.moves for game in rl.read_games(f"{out}/games.pgn", "chess")) for out in ("whole", "parts")
    )
    assert (whole, len({tuple(moves[20:30]) for moves in whole})) == (parts, 4)
