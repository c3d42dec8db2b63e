"""Tells dead stones from living ones by playing the game out many times, almost at random."""

import numpy as np

from forward_models.go.ladders import Reader, play, take_back, trace, two_liberties
from forward_models.go.referee import areas, is_eye
from forward_models.go.rules import BLACK, CELLS, EMPTY, NEIGHBOURS, NOWHERE, WHITE
from forward_models.kernels import allocating_kernel, kernel

PLAYOUTS = 200
MAX_MOVES = 1000  # of a playout, in which only simple ko is barred
SACRIFICE = 3  # stones; a side that put more in atari would lose every seki


@kernel
def _try(on: Reader, cell: int, colour: int, ko: int) -> int:
    """Play if it is sensible, and return the number of cells changed."""
    if cell == ko or on.board[cell] != EMPTY or is_eye(on.board, cell, colour):
        return 0
    height = play(on, cell, colour, 0)
    stones, liberties = trace(on, cell, 2)
    if not liberties or (liberties == 1 and height == 1 and stones > SACRIFICE):
        return take_back(on, height, 0)
    return height


@kernel
def _answer(on: Reader, last: int, colour: int, ko: int) -> int:
    """Take the last move if it is in atari, or else extend from its atari."""
    stones, liberties = trace(on, last, 2)
    if liberties == 1:
        return _try(on, two_liberties(on, stones)[0], colour, ko)
    for offset in NEIGHBOURS:
        if on.board[last + offset] == colour:
            stones, liberties = trace(on, last + offset, 2)
            if liberties == 1:
                return _try(on, two_liberties(on, stones)[0], colour, ko)
    return 0


@allocating_kernel
def _play_out(on: Reader, colour: int, cells: np.ndarray, random: np.random.Generator) -> None:
    last, ko, passes = NOWHERE, NOWHERE, 0
    for _ in range(MAX_MOVES):
        changed, untried = 0 if last == NOWHERE else _answer(on, last, colour, ko), len(cells)
        while untried and not changed:
            pick, untried = int(random.random() * untried), untried - 1
            cells[pick], cells[untried] = cells[untried], cells[pick]
            changed = _try(on, cells[untried], colour, ko)
        last, passes = (on.changes[0, 0], 0) if changed else (NOWHERE, passes + 1)
        ko = on.changes[1, 0] if changed == 2 and trace(on, last, 2) == (1, 1) else NOWHERE
        colour = -colour
        if passes == 2:
            break


@allocating_kernel
def ownership(on: Reader, cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """By cell, from 1 where Black owned it after every playout to -1 where White did. `cells` lists the board."""
    start, total, cells = on.board.copy(), np.zeros(CELLS), cells.astype(np.int64)
    for number in range(PLAYOUTS):
        _play_out(on, BLACK if number % 2 else WHITE, cells, random)
        total += areas(on.board)
        on.board[:] = start
    return total / PLAYOUTS
