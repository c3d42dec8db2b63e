"""The 22 planes and 19 numbers that KataGo's networks take, from model version 8 on.

The planes:
0–2     the board, our stones, the opponent's
3–5     stones with 1, 2 and 3 liberties
6       points that the ko rule forbids
9–13    the last five moves, the latest first
14–16   stones that a ladder takes: now, a move ago and two moves ago
17      our ataris that start such a ladder
18, 19  where area counts, each side's area without the stones in pass-alive territory

The numbers, as constant planes:
0–4     which of the last five moves were passes
5       the komi in the mover's favour over 20, with the points for a handicap and, where territory counts, one for
        each stone played
6, 7    superko; 0.5 if it is positional and −0.5 if situational
8–10    suicide, territory scoring, no points in a seki
14      a pass would end play
17, 18  the button; the parity of the komi

Where area counts, the moves are hidden after a pass, or the network would think that it must capture dead stones.
`katago-strict` is for networks whose file asks for pass-alive stones to withstand suicide.

Those of the clean-up phases, of the group tax and of unequal searches stay 0.
"""

from typing import Any

import numpy as np

from forward_models.go import life, referee
from forward_models.go.katago import history, ladders
from forward_models.go.ladders import Reader
from forward_models.go.planes import FIRST, PLY, SETUP, SYMMETRY, Tables, lay_out, workspace
from forward_models.go.rules import CELLS, COLOUR, OURS, POINT, THEIRS, WHITE, symmetries
from forward_models.go.terms import ALL_BUT_ONE, NO_COMPENSATION, POSITIONAL_KO, SIMPLE_KO
from forward_models.kernels import allocating_kernel, kernel

# For each feature type, whether stones count as pass-alive only if they also withstand suicide.
TYPES = {"katago": False, "katago-strict": True}
PLANES, NUMBERS = 22, 19
# The places of the planes, and then of the numbers.
ON_BOARD, OUR_STONES, THEIR_STONES, LIBERTIES, KO = 0, 1, 2, 3, 6
MOVES, LADDERS, CATCHES, OUR_AREA, THEIR_AREA = 9, 14, 17, 18, 19
PASSES, KOMI, SUPERKO, KIND_OF_SUPERKO, SUICIDE = 0, 5, 6, 7, 8
TERRITORY, TAX, PASS_ENDS, BUTTON, PARITY = 9, 10, 14, 17, 18
LADDER_BOARDS = 3  # this one, and the two before it
KOMI_UNIT, KOMI_MARGIN = 20, 20  # points; the margin is beyond the board's area


@kernel
def _whites_komi(past: history.History, setup: int, terms: Any) -> float:
    """With all that White is owed when area is counted. Territory is area, less a point for each stone played."""
    handicap, surplus, white_has_moved = 0, 0, False
    for row in range(past.now):
        colour, is_stone = past.stones[row, COLOUR], past.stones[row, POINT] != past.pass_move
        surplus += colour * is_stone
        if colour == WHITE and row < setup:
            handicap = 0
        white_has_moved |= colour == WHITE
        handicap += is_stone and not white_has_moved
    komi = terms.komi + terms.territory * surplus
    if handicap > 1 and terms.compensation != NO_COMPENSATION:
        komi += handicap - (terms.compensation == ALL_BUT_ONE)
    if past.button >= 0:
        komi -= 0.5 * past.stones[past.button, COLOUR]
    return komi


@kernel
def _parity(komi: float, points: int) -> float:
    """A triangle wave with a period of two points, which rises through 0 at each komi that allows a draw."""
    return 0.5 - abs((komi - points + 0.5) % 2 - 1)


@kernel
def _write_rules(past: history.History, setup: int, terms: Any, out: np.ndarray) -> None:
    points = past.pass_move
    komi = _whites_komi(past, setup, terms) * past.stones[past.now, COLOUR] * WHITE
    komi = min(max(komi, -points - KOMI_MARGIN), points + KOMI_MARGIN)
    out[KOMI] = komi / KOMI_UNIT
    if terms.ko != SIMPLE_KO:
        out[SUPERKO], out[KIND_OF_SUPERKO] = 1, 0.5 if terms.ko == POSITIONAL_KO else -0.5
    out[SUICIDE], out[TERRITORY] = terms.suicide, terms.territory
    out[TAX] = terms.territory and terms.taxes_seki
    out[BUTTON] = terms.button and past.button < 0
    if not terms.territory:
        out[PARITY] = _parity(komi, points)


@allocating_kernel
def _write_areas(board: np.ndarray, cells: np.ndarray, suicide: bool, out: np.ndarray) -> None:
    """The area as it stands, without the stones that lie in pass-alive territory."""
    owners = referee.areas(board)
    for side in (OURS, THEIRS):
        is_safe = life.pass_alive(board, side, suicide)
        for cell in cells:
            if is_safe[cell]:
                owners[cell] = side
    for point, cell in enumerate(cells):
        out[OUR_AREA, point], out[THEIR_AREA, point] = owners[cell] == OURS, owners[cell] == THEIRS


@kernel
def _write_stones(
    past: history.History, on: Reader, liberties: np.ndarray, ko: int, cells: np.ndarray, terms: Any, out: np.ndarray
) -> None:
    for point, cell in enumerate(cells):
        out[ON_BOARD, point] = 1
        out[OUR_STONES, point], out[THEIR_STONES, point] = on.board[cell] == OURS, on.board[cell] == THEIRS
        if 1 <= liberties[cell] <= 3:
            out[LIBERTIES + liberties[cell] - 1, point] = 1
        out[KO, point] = cell == ko or history.repeats(past, on, np.int64(cell), terms)


@kernel
def _write_moves(past: history.History, images: np.ndarray, terms: Any, out: np.ndarray, numbers: np.ndarray) -> int:
    """Return how many are shown. `images` has the point to which the symmetry takes each."""
    ends = history.pass_would_end(past, past.now, terms)
    if ends and not terms.territory:
        return 0  # or the network would think that it had to capture the dead stones before passing
    numbers[PASS_ENDS] = ends
    shown = history.shown_moves(past, terms)
    for ago in range(shown):
        played = past.stones[past.now - 1 - ago, POINT]
        if played == past.pass_move:
            numbers[PASSES + ago] = 1
        else:
            out[MOVES + ago, images[played]] = 1
    return shown


@allocating_kernel
def _encode(
    stones: np.ndarray,
    positions: np.ndarray,
    all_terms: np.ndarray,
    is_strict: bool,
    images: np.ndarray,
    known: Tables,
    maps: np.ndarray,
    room: ladders.Search,
    planes: np.ndarray,
    numbers: np.ndarray,
) -> None:
    board, liberties, cells = maps[0], maps[2], known.cells[0, :-1]
    caught, catches = np.empty(CELLS, np.bool_), np.empty(CELLS, np.bool_)
    for number in range(len(positions)):
        position, terms, out = positions[number], all_terms[number], planes[number]
        game, setup, ply = stones[position[FIRST] :], position[SETUP], position[PLY]
        seen_cells = known.cells[position[SYMMETRY]]
        past = history.history_of(game, setup, setup + ply, seen_cells, terms)
        _write_rules(past, setup, terms, numbers[number])
        shown = _write_moves(past, images[position[SYMMETRY]], terms, out, numbers[number])
        ko = lay_out(game, setup, ply, seen_cells, known.size, maps)
        _write_stones(past, room.on, liberties, ko, cells, terms, out)
        if not terms.territory:
            _write_areas(board, cells, is_strict or terms.suicide, out)
        ladders.mark(room, liberties, ko, caught, catches)
        for point, cell in enumerate(cells):
            out[CATCHES, point] = catches[cell]
        for ago in range(LADDER_BOARDS):
            if 0 < ago <= shown:  # else the later board stands for it
                ko = lay_out(game, setup, ply - ago, seen_cells, known.size, maps)
                ladders.mark(room, liberties, ko, caught, catches)
            for point, cell in enumerate(cells):
                out[LADDERS + ago, point] = caught[cell]


def write(
    stones: np.ndarray, positions: np.ndarray, terms: np.ndarray, name: str, known: Tables, out: np.ndarray
) -> np.ndarray:
    """Write the first PLANES of `out`, [positions, planes, size²], and return the numbers."""
    maps, numbers = workspace(known.size)[0], np.zeros((len(positions), NUMBERS), np.float32)
    out[:, :PLANES] = 0
    room, images = ladders.search(maps[0], known.size), symmetries(known.size)
    _encode(stones, positions, terms, TYPES[name], images, known, maps, room, out, numbers)
    return numbers
