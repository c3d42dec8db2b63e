"""The rules of Go, as kernels that release the GIL.

A game is a table of stones: its setup, then its moves. Each row says where the stone was put, its colour, and which
row took it. Any position can then be laid out without replaying the moves before it.
"""

from functools import cache

import numpy as np

from forward_models.games.symmetries import of_square_board
from forward_models.kernels import allocating_kernel, kernel

MIN_SIZE, MAX_SIZE = 5, 19
USUAL_SIZE = 19
POINT, COLOUR, TAKEN_BY = 0, 1, 2  # columns of a table of stones
NEVER = np.iinfo(np.int16).max
EMPTY, BLACK, WHITE, EDGE = 0, 1, -1, 2
OURS, THEIRS = 1, -1  # on a board that is seen from the mover
NOWHERE, UNTRACED = -1, -2

# Kernels work on a flat board with a rim of EDGE cells, so that every point has four neighbours.
STRIDE = MAX_SIZE + 2
CELLS = STRIDE * STRIDE
NEIGHBOURS = (-STRIDE, -1, 1, STRIDE)


@cache
def symmetries(size: int) -> np.ndarray:
    """[8, size² + 1]: where each symmetry takes each point. The first is the identity; the pass stays the pass."""
    return of_square_board(size, other_actions=1).actions.astype(np.int16)


@kernel
def cell_at(row: int, column: int) -> int:
    return (row + 1) * STRIDE + column + 1


@kernel
def clear(board: np.ndarray, size: int) -> None:
    board[:] = EDGE
    for row in range(size):
        for column in range(size):
            board[cell_at(row, column)] = EMPTY


@kernel
def trace_chain(
    board: np.ndarray, start: int, chain: np.ndarray, marks: np.ndarray, mark: int, enough: int
) -> tuple[int, int]:
    """List the chain at `start` in `chain`; return its stones and its liberties. `mark` must be new to `marks`.

    It stops early once it has found `enough` liberties.
    """
    colour = board[start]
    chain[0], marks[start] = start, mark
    stones, visited, liberties = 1, 0, 0
    while visited < stones and liberties < enough:
        stone = chain[np.uint64(visited)]
        for offset in NEIGHBOURS:
            # No branches: what lies next to a stone is too irregular for the processor to predict.
            cell = np.uint64(stone + offset)
            new, found = marks[cell] != mark, board[cell]
            marks[cell] = mark
            liberties += new & (found == EMPTY)
            chain[np.uint64(stones)] = cell
            stones += new & (found == colour)
        visited += 1
    return stones, liberties


@allocating_kernel
def replay(stones: np.ndarray, setup: int, size: int) -> int:
    """Fill in TAKEN_BY. Return the first row that lands on a stone, or NOWHERE.

    The record decides what is legal: a ko may be retaken, and a suicide removes its own chain.
    """
    board = np.empty(CELLS, np.int8)
    clear(board, size)
    placed_by, chain, marks = np.zeros(CELLS, np.int32), np.zeros(CELLS, np.int32), np.zeros(CELLS, np.int32)
    mark = 0
    stones[:, TAKEN_BY] = NEVER
    for index in range(len(stones)):
        point, colour = stones[index, POINT], stones[index, COLOUR]
        if point == size * size:
            continue
        cell = cell_at(point // size, point % size)
        if board[cell] != EMPTY:
            return index
        board[cell], placed_by[cell] = colour, index
        if index < setup:
            continue
        for offset in (*NEIGHBOURS, 0):  # our own chain last: a capture may have saved it
            if board[cell + offset] == (-colour if offset else colour):
                mark += 1
                length, liberties = trace_chain(board, cell + offset, chain, marks, mark, 1)
                if liberties == 0:
                    for taken in chain[:length]:
                        board[taken] = EMPTY
                        stones[placed_by[taken], TAKEN_BY] = index
    return NOWHERE


@kernel
def count_liberties(board: np.ndarray, liberties: np.ndarray, chain: np.ndarray, marks: np.ndarray) -> None:
    """Write on each stone the liberties of its chain, and NOWHERE elsewhere."""
    liberties[:] = NOWHERE
    marks[:] = 0
    # Lone stones first, in a loop that the compiler can vectorize; it leaves the others UNTRACED.
    for above in range(CELLS - 2 * STRIDE):
        cell = above + STRIDE
        here, up, left, right, down = board[cell], board[above], board[cell - 1], board[cell + 1], board[cell + STRIDE]
        joined = (up == here) | (left == here) | (right == here) | (down == here)
        free = np.int32(up == EMPTY) + np.int32(left == EMPTY) + np.int32(right == EMPTY) + np.int32(down == EMPTY)
        liberties[cell] = (UNTRACED if joined else free) if (here == BLACK) | (here == WHITE) else NOWHERE
    for cell in range(STRIDE, CELLS - STRIDE):
        if liberties[cell] == UNTRACED:
            length, count = trace_chain(board, cell, chain, marks, cell, CELLS)
            for member in range(length):
                liberties[np.uint64(chain[member])] = count


@kernel
def ko_cell(board: np.ndarray, liberties: np.ndarray, last: int, taken: int) -> int:
    """Where simple ko forbids a reply to the stone on cell `last`, which took `taken` stones; or NOWHERE."""
    if taken != 1 or liberties[last] != 1:
        return NOWHERE
    ko = NOWHERE
    for offset in NEIGHBOURS:
        if board[last + offset] == board[last]:
            return NOWHERE
        if board[last + offset] == EMPTY:
            ko = last + offset
    return ko


@allocating_kernel
def sample_plies(moves: np.ndarray, nstep: int, with_passes: bool, size: int) -> np.ndarray:
    """The plies that are samples: their next `nstep` moves exist and, unless `with_passes`, none is a pass."""
    plies = np.empty(len(moves), np.int16)
    count, run = 0, 0
    for index in range(len(moves)):
        run = run + 1 if with_passes or moves[index, POINT] != size * size else 0
        if run >= nstep:
            plies[count] = index - nstep + 1
            count += 1
    return plies[:count]
