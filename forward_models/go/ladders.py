"""Reading ahead: moves that can be taken back, and ladders. Ko is ignored, as it is in most ladder readers."""

from typing import NamedTuple

import numpy as np

from forward_models.go.rules import CELLS, EMPTY, NEIGHBOURS, NOWHERE, trace_chain
from forward_models.kernels import kernel

MAX_ATARIS = 120  # in one search; a ladder across the board takes 35, and as many that fail at once
COUNTER = 0  # a corner of the rim, which no chain touches, so its mark can count the traces


class Reader(NamedTuple):
    """A board, and the scratch space to try moves on it."""

    board: np.ndarray
    chain: np.ndarray  # the stones of the latest trace
    marks: np.ndarray
    prey: np.ndarray  # those of a chain whose neighbours are being traced
    changes: np.ndarray  # a stack of cells and what they held
    ataris: np.ndarray  # a stack of moves to try, each with the height of `changes` that it follows


def reader(board: np.ndarray) -> Reader:
    chain, marks, prey = np.zeros((3, CELLS), np.int32)
    # A move adds a stone, and each stone is taken at most once.
    changes, ataris = np.empty((CELLS + 4 * (MAX_ATARIS + 1), 2), np.int32), np.empty((MAX_ATARIS + 2, 2), np.int32)
    return Reader(board, chain, marks, prey, changes, ataris)


@kernel
def trace(on: Reader, cell: int, enough: int) -> tuple[int, int]:
    """The stones and the liberties of the chain at `cell`, or of a part of it that has `enough` liberties."""
    on.marks[COUNTER] += 1
    return trace_chain(on.board, cell, on.chain, on.marks, on.marks[COUNTER], enough)


@kernel
def _set(on: Reader, cell: int, value: int, height: int) -> int:
    on.changes[height, 0], on.changes[height, 1] = cell, on.board[cell]
    on.board[cell] = value
    return height + 1


@kernel
def play(on: Reader, cell: int, colour: int, height: int) -> int:
    """Put a stone down and take what it captures. Return the new height of the changes."""
    height = _set(on, cell, colour, height)
    for offset in NEIGHBOURS:
        if on.board[cell + offset] == -colour:
            stones, liberties = trace(on, cell + offset, 1)
            for member in range(0 if liberties else stones):
                height = _set(on, on.chain[member], EMPTY, height)
    return height


@kernel
def take_back(on: Reader, height: int, down_to: int) -> int:
    for change in range(height - 1, down_to - 1, -1):
        on.board[on.changes[change, 0]] = on.changes[change, 1]
    return down_to


@kernel
def two_liberties(on: Reader, stones: int) -> tuple[int, int]:
    """Those of the chain just traced; the second is NOWHERE if it has one."""
    first = NOWHERE
    for member in range(stones):
        for offset in NEIGHBOURS:
            cell = on.chain[member] + offset
            if on.board[cell] == EMPTY and cell != first:
                if first != NOWHERE:
                    return first, cell
                first = cell
    return first, NOWHERE


@kernel
def can_capture(on: Reader, prey: int) -> bool:
    """Whether the chain at `prey` touches an enemy chain in atari."""
    stones = trace(on, prey, CELLS)[0]
    for member in range(stones):
        on.prey[member] = on.chain[member]
    for member in range(stones):
        for offset in NEIGHBOURS:
            cell = on.prey[member] + offset
            if on.board[cell] == -on.board[prey] and trace(on, cell, 2)[1] == 1:
                return True
    return False


@kernel
def ladder_works(on: Reader, prey: int, atari: int, base: int) -> bool:
    """Whether playing `atari` captures the chain at `prey`, which has two liberties. `base` changes are kept.

    The prey gets away if it can capture a neighbour or extend to three liberties. So only the hunter has choices,
    and the search needs a stack but no recursion, which numba cannot cache.
    """
    colour, height, waiting, caught = on.board[prey], base, 1, False
    on.ataris[0, 0], on.ataris[0, 1] = atari, base
    for _ in range(MAX_ATARIS):
        if caught or not waiting:
            break
        waiting -= 1
        atari = on.ataris[waiting, 0]
        height = play(on, atari, -colour, take_back(on, height, on.ataris[waiting, 1]))
        stones, liberties = trace(on, prey, 2)
        way_out = two_liberties(on, stones)[0]
        if liberties != 1 or not trace(on, atari, 1)[1] or can_capture(on, prey):
            continue
        height = play(on, way_out, colour, height)
        stones, liberties = trace(on, prey, 3)
        caught = liberties < 2
        if liberties == 2:
            for cell in two_liberties(on, stones):
                on.ataris[waiting, 0], on.ataris[waiting, 1] = cell, height
                waiting += 1
    take_back(on, height, base)
    return caught


@kernel
def escapes(on: Reader, prey: int, way_out: int) -> bool:
    """Whether the chain at `prey`, which is in atari, is out of the ladder once it extends to `way_out`."""
    height = play(on, way_out, on.board[prey], 0)
    stones, liberties = trace(on, prey, 3)
    free = liberties > 2
    if liberties == 2:
        first, second = two_liberties(on, stones)
        free = not (ladder_works(on, prey, first, height) or ladder_works(on, prey, second, height))
    take_back(on, height, 0)
    return free
