"""Life, seki and ladders that need no judgement."""

import numpy as np
import pytest

from forward_models.go import notation
from forward_models.go.board import Board
from forward_models.go.rules import BLACK, WHITE

WALL = "XXXXXXXXX X.X.XXXXX XXXXXXXXX OOOOOOOOO O.O.OOOOO OOOOOOOOO"
SEKIS = {
    "without eyes": f".XXX.OX.. OOOOOOX.. XXXXXXX.. {WALL}",
    "with an eye each": f".O.X.XO.O OOOXXXOOO XXXOOOO.O XXXXXXOOO {WALL[10:]}",
    "with false hope of a nakade": f".XXXX.OX. OOOOOOOX. XXXXXXXX. {WALL}",
}


def drawn(picture, komi=0.5):
    rows = picture.split()
    marks = enumerate("".join(rows))
    return Board(len(rows), komi, [(point, BLACK if mark == "X" else WHITE) for point, mark in marks if mark != "."])


def names(marked, size=9):
    return {notation.vertex(point, size) for point in np.flatnonzero(marked)}


def misled(board, owner, monkeypatch):
    """Its outcome, if playouts and network both give the whole board to one side."""
    monkeypatch.setattr(board, "playouts", lambda *_: np.full((1, board.size**2), owner))
    return board.outcome(np.full(board.size**2, owner))


@pytest.mark.parametrize("owner", [BLACK, WHITE])
@pytest.mark.parametrize("kind", SEKIS)
def test_no_estimate_kills_a_seki_or_two_eyes(kind, owner, monkeypatch):
    assert names(misled(drawn(SEKIS[kind]), owner, monkeypatch).dead) == set()


def test_the_liberties_of_a_seki():
    assert [names(drawn(picture).seki_liberties()) for picture in SEKIS.values()] == [
        {"A9", "E9"},
        {"C9"},
        {"A9", "F9"},
    ]


def test_a_nakade_and_a_bent_four_are_no_seki(monkeypatch):
    for top in (".XX.OX... OOOOOX... XXXXXX...", "XX.OX.... XOOOX.... .OXXX.... OOX......"):
        board = drawn(f"{top} {WALL.split(maxsplit=len(top.split()) - 3)[-1]}")
        assert not board.seki_liberties().any()
        assert "B8" in names(misled(board, BLACK, monkeypatch).dead)


def test_a_seki_falls_with_its_wall(monkeypatch):
    board = drawn(".XXX.OX.. OOOOOOX.. XXXXXXX.. ......... OOOOOOOOO O.O.OOOOO OOOOOOOOO OOOOOOOOO OOOOOOOOO")
    assert misled(board, WHITE, monkeypatch).dead.tolist() == (board.colours() == BLACK).tolist()


def test_stones_within_unconditional_life_are_dead(monkeypatch):
    board = drawn(".OX.X XXXXX OOOOO O.O.O OOOOO")
    assert names(misled(board, WHITE, monkeypatch).dead, 5) == {"B5"}


def ladder(*more):
    """White's stone on E5 is in atari, and would run down and to the left."""
    return Board(9, 0.5, [(31, BLACK), (39, BLACK), (41, BLACK), (50, BLACK), (40, WHITE), *more])


def test_each_step_of_a_dead_ladder_is_known():
    board = ladder()
    for run, atari in (("E4", "E3"), ("D4", "C4"), ("D3", "D2"), ("C3", "B3")):
        assert (names(board.dead_ladders(WHITE)), names(board.dead_ladders(BLACK))) == ({run}, set())
        board.play(notation.point_of(run, 9), WHITE)
        board.play(notation.point_of(atari, 9), BLACK)


def test_a_ladder_with_a_breaker_and_a_sacrifice_at_the_edge_are_left_to_the_player():
    assert not ladder((notation.point_of("C2", 9), WHITE)).dead_ladders(WHITE).any()
    edge = Board(
        9, 0.5, [(point - 18, colour) for point, colour in [(49, BLACK), (39, BLACK), (41, BLACK), (40, WHITE)]]
    )
    assert not edge.dead_ladders(WHITE).any()
