import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import boards, sgf

from forward_models import ForwardModelError, IndexedDataset
from forward_models.go import FMGo, notation, referee, results
from forward_models.go.board import Board, encode
from forward_models.go.features import Features
from forward_models.go.rules import BLACK, WHITE
from tests import go_reference

LETTER = {BLACK: "B", WHITE: "W"}


def drawn(picture, komi=0.0):
    rows = picture.split()
    return Board(len(rows), komi, [(n, BLACK if c == "X" else WHITE) for n, c in enumerate("".join(rows)) if c != "."])


@given(st.integers(0, 10**6))
def test_legal_moves_and_areas_match_plain_implementations(seed):
    chance, ours, plain, theirs = random.Random(seed), Board(5), go_reference.Board(5, {}), boards.Board(5)
    history = [{}]
    for _ in range(90):
        colour, legal = ours.mover, [25]
        for point, place in enumerate(np.ndindex(5, 5)):
            after = place not in plain.stones and plain.after(LETTER[colour], place)
            legal += [point] if after and place in after and after not in history else []
        assert set(np.flatnonzero(ours.verdicts(colour) >= referee.OWN_EYE)) == set(legal)
        ours.play(move := chance.choice(legal), colour)
        if move < 25:
            plain.play(LETTER[colour], divmod(move, 5))
            theirs.play(*divmod(move, 5), LETTER[colour].lower())
            history.append(plain.stones)
        assert ours.count(np.zeros(25, bool))[1] == theirs.area_score()


def test_a_ko_is_barred_at_once_and_by_superko_after_passes():
    board = drawn(".XO.. XO.O. .XO.. ..... .....")
    board.play(7, BLACK)
    assert board.verdicts(WHITE)[6] == referee.KO
    board.play(25, WHITE)
    board.play(25, BLACK)
    assert (board.verdicts(WHITE)[6], board.is_over) == (referee.REPEATS, True)
    for _ in range(3):
        board.undo()
    assert (board.colours()[6], board.colours()[7]) == (WHITE, 0)


def test_dead_stones_are_taken_off_before_scoring():
    outcome = drawn("..XO... ..XO... O.XO... ..XO... ..XO.X. ..XO... ..XO...", komi=0.5).outcome()
    assert (np.flatnonzero(outcome.dead).tolist(), outcome.margin) == ([14, 33], 21 - 28 - 0.5)


def test_a_square_of_four_inside_kills_though_it_looks_like_a_seki():
    # White fills A7, and the five stones that Black then takes leave room for one eye.
    outcome = drawn(".OO.XO. XOOXXOO XXXXXO. OOOOOOO XXXXXXX X.X.XXX XXXXXXX").outcome()
    assert np.flatnonzero(outcome.dead).tolist() == [4, 7, 10, 11, 14, 15, 16, 17, 18]


def test_a_game_under_way_has_the_planes_of_its_record(games_dir):
    opt = SimpleNamespace(feature_type="tactical", userank=True, with_value=True, nstep=1, with_passes=True)
    opt.data_augmentation, opt.num_forward_models, opt.min_time, opt.mix = False, None, None, ()
    opt.with_rank_gap = opt.vary_komi = False
    opt.all_ranks, opt.with_ownership, opt.player = False, False, None
    model = FMGo(dataset := IndexedDataset(["toy_test"], games_dir), "test", opt)
    sample = model.read(model.plan(0, 0, 60))
    for s, ply, number, value in zip(*(sample[key] for key in ("s", "ply", "sgf_idx", "value")), strict=True):
        record, game = dataset[int(number)], Board(7, 6.5)
        game.stones, game.setup = record["stones"], int(record["setup"])
        mover = int(game.moves[ply, 1])
        made = encode(Features("tactical", True, 7, True), [game.after(ply)], [mover], 3 if mover == BLACK else 7)
        np.testing.assert_array_equal(made[0], s)
        np.testing.assert_allclose(s[-2:, 3, 3], [1, -6.5 / 7.5] if mover == BLACK else [0, 6.5 / 7.5], rtol=1e-6)
        np.testing.assert_equal(value, {"B": 1, "W": -1, "?": math.nan}[record["result"][0]] * mover)


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (BLACK, ["B+R", "b+0.5", "B+", "Black wins by 3", "黑中盘胜", "흑 불계승", "White resigns"]),
        (WHITE, ["W+Time", " W+12.5", "白1目半勝ち"]),
        (0, ["0", "Draw", "Jigo"]),
        (math.nan, ["", "?", "Void", "Both lost", "unfinished"]),
    ],
)
def test_results_as_people_write_them(expected, texts):
    np.testing.assert_equal([*map(results.winner, texts)], [expected] * len(texts))


def test_komi_as_people_write_it():
    assert [*map(results.komi, ["6.50", "6,5", "750", "375", "3.75", "-4", "", "none"])] == [
        6.5,
        6.5,
        *[7.5] * 3,
        -4,
        0,
        0,
    ]


def test_written_games_read_back_with_their_text(tmp_path):
    board, name = Board(9, 5.5), "a]b\\ (;B[aa]) 安"
    for vertex in ("C3", "J9", "pass"):
        board.play(notation.point_of(vertex, 9), board.mover)
    (tmp_path / "g.sgf").write_text(text := notation.to_sgf(board, {"PB": name}), encoding="utf-8")
    theirs = sgf.Sgf_game.from_string(text)
    assert [node.get_move() for node in theirs.get_main_sequence()[1:]] == [("b", (2, 2)), ("w", (8, 8)), ("b", None)]
    again, record = notation.open_game("g.sgf")
    assert (theirs.get_player_name("b"), record["black"], again.komi) == (name, name, 5.5)
    assert again.stones.tolist() == board.stones.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_keep_their_place_and_their_lines(encoding, tmp_path):
    text = "(;SZ[9]C[début];B[aa];W[bb];B[cc]C[one\r\ntwo \\] three](;W[dd];C[end])(;W[ee]C[other]))"
    (tmp_path / "g.sgf").write_bytes(text.encode(encoding))
    assert notation.open_game("g.sgf")[1]["comments"] == {0: "début", 3: "one\ntwo ] three", 4: "end"}


@pytest.mark.parametrize(
    ("text", "cause"), [("(;SZ[25])", "5 to 19 lines"), ("hello", "not a supported"), ("(;B[aa];W[aa])", "occupied")]
)
def test_a_game_that_cannot_be_opened_says_why(text, cause, tmp_path):
    (tmp_path / "g.sgf").write_text(text)
    with pytest.raises(ForwardModelError, match=cause):
        notation.open_game("g.sgf")


def test_a_killing_shape_is_dead_and_a_seki_is_not():
    outside = "OOOOOO. .O.O.O. OOOOOOO"
    # White makes a square of four. Black can capture it, but is then left with one eye.
    nakade = drawn(f"OO.XO.. O.XXO.. XXXOO.. OOOOO.. {outside}")
    assert nakade.outcome().dead.tolist() == (nakade.colours() == BLACK).tolist()
    # Here White's fourth stone would make a straight four, in which Black lives.
    seki = drawn(f".OOO.XO XXXXXXO OOOOOOO O..O..O {outside}")
    assert not seki.outcome().dead.any()
