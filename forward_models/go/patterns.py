"""The 3×3 shapes in which a move is urgent: hanes, cuts and edge blocks.

The set is that of MoGo (Gelly et al. 2006), with the additions and the notation of Petr Baudiš's Pachi and Michi.
"""

import itertools

import numpy as np

from forward_models.go.rules import BLACK, EDGE, STRIDE, WHITE
from forward_models.kernels import kernel

AROUND = (-STRIDE - 1, -STRIDE, -STRIDE + 1, -1, 1, STRIDE - 1, STRIDE, STRIDE + 1)
# The move is in the middle. X and O are either side's stones, x is anything but X, o anything but O, and # the edge.
_SHAPES = (
    "XOX ... ???",  # a hane that encloses
    "XO. ... ?.?",  # a hane that cannot be cut
    "XO? X.. x.?",  # a turn
    ".O. X.. ...",  # a diagonal attachment
    "XO? O.o ?o?",  # a cut that is not protected
    "XO? O.X ???",  # a cut that was peeped at
    "?X? O.O ooo",  # a push between two stones
    "OX? o.O ???",  # a cut of a knight's move
    "X.? O.? ###",  # a chase along the edge
    "OX? X.O ###",  # a block of a cut on the edge
    "?X? x.O ###",  # a block of a connection on the edge
    "?XO x.x ###",  # a descent
    "?OX X.O ###",  # a cut on the edge
)
_CODES = 4  # of a cell: empty, Black, White and the edge
_MEANINGS = {".": [0], "X": [1], "O": [2], "#": [3], "x": [0, 2, 3], "o": [0, 1, 3], "?": [0, 1, 2, 3]}


def _table() -> np.ndarray:
    urgent = np.zeros([_CODES] * len(AROUND), bool)
    for shape, turns, mirrored, swapped in itertools.product(_SHAPES, range(4), (False, True), (False, True)):
        letters = shape.translate(str.maketrans("XOxo", "OXox")) if swapped else shape
        grid = np.rot90([list(row) for row in letters.split()], turns)
        urgent[np.ix_(*(_MEANINGS[each] for each in np.delete(grid.T if mirrored else grid, 4)))] = True
    return urgent.ravel()


URGENT = _table()


@kernel
def is_urgent(board: np.ndarray, cell: int) -> bool:
    code = 0
    for offset in AROUND:
        found = board[cell + offset]
        code = _CODES * code + (found == BLACK) + 2 * (found == WHITE) + 3 * (found == EDGE)
    return URGENT[code]
