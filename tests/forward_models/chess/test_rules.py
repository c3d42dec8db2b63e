"""The rules against published counts and against python-chess."""

import chess
import numpy as np
import pytest

from forward_models import ForwardModelError
from forward_models.chess import notation, planes
from forward_models.chess.game import Chess
from tests.toy_chess import random_board

GAME = Chess()
# From the Chess Programming Wiki's page "Perft Results".
PERFT = {
    notation.START: [20, 400, 8902, 197_281, 4_865_609],
    "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -": [48, 2039, 97_862, 4_085_603],
    "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1": [14, 191, 2812, 43_238, 674_624],
    "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1": [6, 264, 9467, 422_333],
    "r2q1rk1/pP1p2pp/Q4n2/bbp1p3/Np6/1B3NBn/pPPP1PPP/R3K2R b KQ - 0 1": [6, 264, 9467, 422_333],
    "rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8": [44, 1486, 62_379, 2_103_487],
    "r4rk1/1pp1qppp/p1np1n2/2b1p1B1/2B1P1b1/P1NP1N2/1PP1QPPP/R4RK1 w - - 0 10": [46, 2079, 89_890, 3_894_594],
}


def perft(states, depth):
    legal = GAME._judge(states)[0]
    if depth == 1:
        return np.array([np.count_nonzero(legal)])
    rows, actions = np.nonzero(legal)
    following = GAME.step(states[rows], actions)
    return np.append(len(rows), sum(perft(following[at : at + 4096], depth - 1) for at in range(0, len(rows), 4096)))


@pytest.mark.parametrize("fen", PERFT)
def test_perft(fen):
    assert perft(GAME.set_up(fen)[0], len(PERFT[fen])).tolist() == PERFT[fen]


def result_of(board):
    if board.is_checkmate():
        return -1 if board.turn else 1
    drawn = board.is_stalemate() or board.is_insufficient_material() or board.is_fifty_moves() or board.is_repetition()
    return 0 if drawn else None


@pytest.mark.parametrize(
    "fen", [*list(PERFT)[:4], "4k2r/6p1/8/7P/8/8/8/R3K3 w Qk - 80 1", "8/1k6/8/2b5/8/2B2N2/8/6K1 w"]
)
def test_random_games_agree_with_python_chess(fen):
    for seed in range(3):
        states, board = GAME.set_up(fen)[0], chess.Board(fen)
        for move in random_board(seed, 150, fen).move_stack:
            actions = GAME.choices(states).actions
            named = {notation.uci_name(states[0], action): GAME.action_name(states, action) for action in actions}
            assert named == {each.uci(): board.san(each) for each in board.legal_moves}
            assert [GAME.action_named(states, name, actions) for name in [*named, *named.values()]] == actions * 2
            states = GAME.after([move.uci()], states)
            board.push(move)
            result = GAME.look(states).result[0]
            assert (GAME.own_state(states).fen(), None if np.isnan(result) else result) == (
                board.fen(),
                result_of(board),
            )


@pytest.mark.parametrize(
    ("fen", "moves", "drawn_after"),
    [
        (notation.START, "Nf3 Nf6 Ng1 Ng8 Nf3 Nf6 Ng1 Ng8 e4", [8]),
        # The capture en passant is pinned, so the first position counts.
        ("6k1/1p2p1rp/rP1pR3/2pP1pP1/p1P2P1P/R5K1/8/8 b - - 0 1", "h5 Rh6 Rh7 Re6 Rg7 Rh6 Rh7 Re6 Rg7", [9]),
        ("4k3/5p2/8/6P1/8/8/8/R3K3 b - - 0 1", "f5 Ra2 Kd8 Ra1 Ke8 Ra2 Kd8 Ra1 Ke8 Ra2", [10]),  # here it is legal
        ("r3k3/8/8/8/8/8/8/4K2R w q - 0 1", "Rh2 Ra7 Rh1 Ra8 Rh2 Ra7 Rh1 Ra8 Rh2 Ra7", [10]),  # a right is lost
        ("7k/8/8/8/8/8/8/R3K3 w - - 98 1", "Ra2 Kg8", [2]),
    ],
)
def test_draws_that_must_be_claimed_do_not_stop_a_record(fen, moves, drawn_after):
    start, names = GAME.set_up(fen)[0], moves.split()
    ended = [count for count in range(len(names) + 1) if not GAME.look(GAME.after(names[:count], start)).ongoing[0]]
    assert ended == drawn_after


def test_a_mate_beats_the_fifty_move_rule():
    assert GAME.look(GAME.after(["Ra8"], GAME.set_up("7k/8/6K1/8/8/8/8/R7 w - - 99 90")[0])).result[0] == 1


def test_black_sees_the_mirrored_position_as_white_does():
    for seed in range(10):
        board = random_board(seed, 30 + seed)
        one, other = (GAME.look(GAME.from_own_state(each.fen())) for each in (board, board.mirror()))
        differing = np.flatnonzero((one.obs != other.obs).any((0, 2, 3)))
        assert (differing.tolist(), (one.legal == other.legal).all()) == ([planes.WE_ARE_WHITE], True)


def test_the_planes_of_a_position():
    states = GAME.with_ranks(GAME.after(["e4", "a6", "e5", "d5"]), np.array([[1500, np.nan]]))
    obs = GAME.look(states).obs[0]

    def marked(plane):
        return {f"{'abcdefgh'[column]}{8 - row}": obs[plane, row, column] for row, column in np.argwhere(obs[plane])}

    assert marked(planes.LAST_MOVES) == {"d7": -1, "d5": 1}
    assert marked(planes.SPECIAL_MOVES).keys() == {"a1", "h1", "a8", "h8", "d6"}
    assert marked(planes.ATTACKS + 2).keys() == {"b2", "d2", "g2", "e2", "d3", "c4", "b5", "a6"}
    assert marked(planes.DIAGONAL_CHECKS).keys() == {"f7", "d7", "c6", "b5", "a4"}
    assert obs[planes.RATING :, 0, 0].tolist() == [-1, 0, 1, 0]
    origin, target, _ = GAME.move_points[GAME.action_named(states, "exd6", [])]
    assert (divmod(origin, 8), divmod(target, 8)) == ((3, 4), (2, 3))


@pytest.mark.parametrize(
    ("fen", "cause"),
    [
        ("8/8/8/8/8/8/8/K7 w - - 0 1", "needs one king"),
        ("k6P/8/8/8/8/8/8/K7 w - - 0 1", "a pawn is on"),
        ("k6R/8/8/8/8/8/8/K7 w - - 0 1", "is in check"),
        ("k7/9/8/8/8/8/8/K7 w - - 0 1", "unreadable FEN"),
        ("bbqnnrkr/pppppppp/8/8/8/8/PPPPPPPP/BBQNNRKR w KQkq - 0 1", "Chess960"),
    ],
)
def test_impossible_positions_are_refused(fen, cause):
    with pytest.raises(ForwardModelError, match=cause):
        GAME.from_own_state(fen)


def test_rights_that_the_position_rules_out_are_dropped():
    states = GAME.from_own_state("r2q1rnk/ppR5/3P2pp/1P1Nbp2/4p3/BQ4P1/P3BP1P/6K1 w KQkq a6")
    assert GAME.own_state(states).fen().endswith(" w - - 0 1")
