"""The planes that `tactical` adds to `extended`. planes.py defines each."""

import numpy as np

from forward_models.go.ladders import Reader, can_capture, escapes, ladder_works, play, take_back, trace, two_liberties
from forward_models.go.rules import CELLS, EMPTY, OURS, POINT, STRIDE, THEIRS, cell_at
from forward_models.kernels import kernel

RECENT, NEAR_RECENT, OUR_MANY_LIBERTIES, THEIR_MANY_LIBERTIES, CHAIN_SIZE = 16, 20, 22, 23, 24
OUR_MOVE_LEAVES, THEIR_MOVE_LEAVES, CAPTURES_ONE, CAPTURES_MORE = 25, 29, 32, 33
LADDERED, LADDER_CAPTURE, LADDER_ESCAPE, THIRD_LINE, FOURTH_LINE = 34, 35, 36, 37, 38
PLANES = 39
RECENT_MOVES, NEAR_MOVES = NEAR_RECENT - RECENT, OUR_MANY_LIBERTIES - NEAR_RECENT
MANY = 4  # liberties, beyond which they are not counted
JOINS, TAKES = -1, -2  # moves whose liberties only a trial can tell
LARGE = 20  # stones, likewise
STEEPNESS = 2  # distances and sizes fade twice as fast as ages


@kernel
def _point(cell: int, size: int) -> int:
    return (cell // STRIDE - 1) * size + cell % STRIDE - 1


@kernel
def _write_recent(moves: np.ndarray, cells: np.ndarray, size: int, decay: np.ndarray, out: np.ndarray) -> None:
    for ago in range(min(RECENT_MOVES, len(moves))):
        recorded = moves[len(moves) - 1 - ago, POINT]
        if recorded == size * size:
            continue
        point = _point(np.int64(cells[recorded]), size)
        out[RECENT + ago, point] = 1
        for row in range(size if ago < NEAR_MOVES else 0):
            for column in range(size):
                down, across = abs(row - point // size), abs(column - point % size)
                distance = down + across + max(down, across)  # rounder than Manhattan's, and still whole
                out[NEAR_RECENT + ago, row * size + column] = decay[np.uint64(STEEPNESS * distance)]


@kernel
def _at_a_glance(board: np.ndarray, liberties: np.ndarray, colour: int, left: np.ndarray) -> None:
    """The liberties that each move would leave its chain, where the neighbours tell. A loop to be vectorized."""
    for above in range(CELLS - 2 * STRIDE):
        free, strongest, captures = np.int32(0), np.int32(0), False
        for near in (above, above + STRIDE - 1, above + STRIDE + 1, above + 2 * STRIDE):
            found, count = board[np.uint64(near)], liberties[np.uint64(near)]
            free += found == EMPTY
            strongest = max(strongest, count * (found == colour))
            captures |= (found == -colour) & (count == 1)
        joins = MANY if strongest > MANY else JOINS
        left[above + STRIDE] = TAKES if captures else joins if strongest else free


@kernel
def _write_moves(on: Reader, liberties: np.ndarray, colour: int, ko: int, size: int, out: np.ndarray) -> None:
    board, glanced = on.board, on.prey
    _at_a_glance(board, liberties, colour, glanced)
    for row in range(size):
        for column in range(size):
            cell, point = np.uint64(cell_at(row, column)), np.uint64(row * size + column)
            if board[cell] != EMPTY:
                continue
            left: int = np.int64(glanced[cell])  # type: ignore[assignment]
            captured = 0
            if left == JOINS:
                board[cell] = colour
                left = trace(on, np.int64(cell), MANY)[1]
                board[cell] = EMPTY
            elif left == TAKES:
                height = play(on, np.int64(cell), colour, 0)
                left, captured = trace(on, np.int64(cell), MANY)[1], height - 1
                take_back(on, height, 0)
            if colour == THEIRS:
                if left < MANY:
                    out[THEIR_MOVE_LEAVES + max(left, 1) - 1, point] = 1
            elif left and cell != ko:
                out[OUR_MOVE_LEAVES + min(left, MANY) - 1, point] = 1
                if captured:
                    out[CAPTURES_ONE if captured == 1 else CAPTURES_MORE, point] = 1


@kernel
def _read_ladder(on: Reader, prey: int, stones: int, ko: int, size: int, out: np.ndarray) -> bool:
    """Whether a ladder takes the chain just traced, which has one or two liberties. Mark our moves that decide it."""
    first, second = two_liberties(on, stones)
    colour, caught = on.board[prey], False
    if second < 0:
        free = escapes(on, prey, first)
        if free and colour == OURS and first != ko:
            out[LADDER_ESCAPE, _point(first, size)] = 1
        return not (free or can_capture(on, prey))
    for atari in (first, second):
        if ladder_works(on, prey, atari, 0):
            caught = True
            if colour == THEIRS and atari != ko:
                out[LADDER_CAPTURE, _point(atari, size)] = 1
    return caught


@kernel
def _write_chain(on: Reader, cell: int, ko: int, size: int, decay: np.ndarray, out: np.ndarray) -> None:
    stones, liberties = trace(on, cell, CELLS)
    laddered = 0 < liberties <= 2 and _read_ladder(on, cell, stones, ko, size, out)
    if liberties <= 2:
        trace(on, cell, CELLS)  # the reading has overwritten the chain
    many = OUR_MANY_LIBERTIES if on.board[cell] == OURS else THEIR_MANY_LIBERTIES
    for member in range(stones):
        point = _point(on.chain[member], size)
        out[many, point], out[LADDERED, point] = liberties >= MANY, laddered
        out[CHAIN_SIZE, point] = decay[STEEPNESS * min(stones, LARGE)]


@kernel
def write(
    on: Reader,
    liberties: np.ndarray,
    ko: int,
    moves: np.ndarray,
    cells: np.ndarray,
    size: int,
    decay: np.ndarray,
    out: np.ndarray,
) -> None:
    """`moves` are those played so far, and `cells` gives the cell of each of their points."""
    for plane in range(RECENT, PLANES):
        for point in range(size * size):
            out[plane, point] = 0
    _write_recent(moves, cells, size, decay, out)
    for colour in (OURS, THEIRS):
        _write_moves(on, liberties, colour, ko, size, out)
    for row in range(size):
        for column in range(size):
            cell, point = cell_at(row, column), row * size + column
            line = 1 + min(row, column, size - 1 - row, size - 1 - column)
            out[THIRD_LINE, point], out[FOURTH_LINE, point] = line == 3, line == 4
            if on.board[cell] != EMPTY and not out[CHAIN_SIZE, point]:
                _write_chain(on, cell, ko, size, decay, out)
