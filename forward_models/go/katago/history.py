"""What KataGo's inputs say of the moves so far: repetitions, passes that end play, and how many moves are shown."""

from typing import Any, NamedTuple

import numpy as np

from forward_models.go import ladders, referee
from forward_models.go.referee import ZOBRIST
from forward_models.go.rules import COLOUR, EMPTY, NOWHERE, OURS, POINT, TAKEN_BY
from forward_models.go.terms import POSITIONAL_KO, SIMPLE_KO
from forward_models.kernels import allocating_kernel, kernel

SHOWN_MOVES = 5


class History(NamedTuple):
    """It reaches back only as far as the colours have alternated. Numbers are rows of the table of stones."""

    stones: np.ndarray
    begin: int
    now: int
    hashes: np.ndarray  # of the board before each row, as the mover sees it
    pass_move: int
    button: int  # the pass that has taken it, or NOWHERE


@allocating_kernel
def history_of(stones: np.ndarray, setup: int, now: int, cells: np.ndarray, terms: Any) -> History:
    begin, pass_move, button = now, len(cells) - 1, NOWHERE
    while begin > setup and stones[begin - 1, COLOUR] != stones[begin, COLOUR]:
        begin -= 1
    hashes = np.zeros(now + 1, np.int64)
    for row in range(now):
        if stones[row, POINT] != pass_move:
            stone = ZOBRIST[stones[row, COLOUR] * stones[now, COLOUR] + 1, cells[stones[row, POINT]]]
            hashes[row + 1] ^= stone
            if stones[row, TAKEN_BY] < now:
                hashes[stones[row, TAKEN_BY] + 1] ^= stone
        elif terms.button and button == NOWHERE:
            button = row
        hashes[row + 1] ^= hashes[row]
    return History(stones, begin, now, hashes, pass_move, button)


@kernel
def _is_plain_pass(past: History, row: int) -> bool:
    return row >= past.begin and past.stones[row, POINT] == past.pass_move and row != past.button


@kernel
def pass_would_end(past: History, row: int, terms: Any) -> bool:
    """It does after another pass and, under simple ko, in a position in which that side has passed before."""
    if terms.ko == SIMPLE_KO:
        for earlier in range(row - 2, past.begin - 1, -2):
            if _is_plain_pass(past, earlier) and past.hashes[earlier] == past.hashes[row]:
                return True
    return _is_plain_pass(past, row - 1)


@kernel
def _has_ended(past: History, row: int, terms: Any) -> bool:
    """Whether play ended with that move. Under simple ko, a cycle without passes ends it in the third round."""
    if past.stones[row, POINT] == past.pass_move:
        return pass_would_end(past, row, terms)
    times, earlier = 1, row - 1
    while earlier >= past.begin and past.stones[earlier, POINT] != past.pass_move:
        times += (row - earlier) % 2 == 1 and past.hashes[earlier] == past.hashes[row + 1]
        earlier -= 1
    return terms.ko == SIMPLE_KO and times >= 3


@kernel
def shown_moves(past: History, terms: Any) -> int:
    """None from before a move that ended play."""
    most = min(SHOWN_MOVES, past.now - past.begin)
    for ago in range(1, most):
        if _has_ended(past, past.now - ago, terms):
            return ago
    return most


@kernel
def repeats(past: History, on: ladders.Reader, cell: int, terms: Any) -> bool:
    """Whether superko forbids the mover to play on `cell`."""
    if terms.ko == SIMPLE_KO or on.board[cell] != EMPTY:
        return False
    liberties, _, after = referee.try_move(on, cell, OURS, past.hashes[past.now])
    if not liberties:
        height = ladders.play(on, cell, OURS, 0)
        stones = ladders.trace(on, cell, 1)[0]
        for member in range(stones):
            after ^= ZOBRIST[OURS + 1, on.chain[member]]
        ladders.take_back(on, height, 0)
        if stones == 1 or not terms.suicide:
            return False
    for row in range(past.begin, past.now + 1):
        if past.hashes[row] == after and (terms.ko == POSITIONAL_KO or (past.now - row) % 2 == 1):
            return True
    return False
