"""Kernels that turn positions into feature planes, as the player to move sees them.

`tactical` has planes 0–38, `extended` 0–15 and `complete` 0–11. Networks depend on their order.

0–2     our stones in chains of 1, 2, and 3 or more liberties
3–5     the same for the opponent
6       the point that simple ko forbids; a pass clears it
7–9     our stones, the opponent's, empty points
10, 11  exp(−0.1 × age) on our stones and on theirs; the last move has age 1, and setup is one move older than the
        first
12      the first line
13      exp(−0.5 × the squared distance from the centre)
14, 15  points strictly nearer, in Manhattan distance, to a stone of ours, or of theirs
16–19   the last four moves, the latest first
20, 21  exp(−0.2 × d) around the last two moves, where d is the rows plus the columns plus the larger of the two
22, 23  our stones, and theirs, in chains of 4 or more liberties
24      on each stone, exp(−0.2 × the size of its chain, up to 20)
25–28   legal points where our move would leave its chain 1, 2, 3, and 4 or more liberties
29–31   points where their move would leave its chain at most 1, 2 and 3 liberties
32, 33  points where our move would capture one stone, and more
34      stones of either side that a ladder takes
35, 36  our moves that start a ladder that works, and that escape from one
37, 38  the third and the fourth line
9 more, with `--userank`: all of one plane, for the mover's rank from 1d to 9d; kyu and unknown are 1d, professionals
        9d
2 more, with `--all_ranks`: the kyu grade divided by 10, and the professional grade divided by 9, so that all ranks
        from 30k to 9p differ. They come along with the rank planes, except in the recipe `darkforest`
1 more, with `--with_rank_gap`: by how many stones the mover is the stronger player, up to 12, divided by 4
2 more, with `--with_value`: all 1 if Black is to move; the komi in the mover's favour, divided by 7.5. With
        `--with_ownership`, the komi includes White's points for the handicap, when counting area under the record's
        rules

A chain is out of a ladder once it can capture a neighbour or extend to three liberties. The ladder reader ignores ko,
and gives up after 120 ataris. Two things differ from DarkForest's code on purpose: its plane 6 repeats our stones, by a
known bug, and its history planes are not zero off the stones.
"""

from typing import NamedTuple

import numpy as np

from forward_models.go import ladders, tactics
from forward_models.go.rules import (
    CELLS,
    COLOUR,
    EDGE,
    EMPTY,
    NEIGHBOURS,
    NEVER,
    NOWHERE,
    OURS,
    POINT,
    STRIDE,
    TAKEN_BY,
    THEIRS,
    cell_at,
    clear,
    count_liberties,
    ko_cell,
    symmetries,
)
from forward_models.kernels import allocating_kernel, kernel

OUR_CLAIM, THEIR_CLAIM = 1, 2
OUR_LIBERTIES, THEIR_LIBERTIES, KO, OUR_STONES, THEIR_STONES, EMPTY_POINTS = 0, 3, 6, 7, 8, 9
OUR_AGE, THEIR_AGE, FIRST_LINE, CENTRE, NEARER_US, NEARER_THEM = 10, 11, 12, 13, 14, 15
BOARD_PLANES = {"complete": 12, "extended": 16, "tactical": tactics.PLANES}
RANK_PLANES = 9
FIRST, SETUP, PLY, SYMMETRY, RANK = range(5)  # columns of a table of positions; FIRST is the game's first stone

_decay = np.exp(-0.1 * np.arange(NEVER + 2))
# Subnormal floats would slow down every convolution that reads them.
DECAY = np.where(_decay < 1e-30, 0, _decay).astype(np.float32)
FAINT = 1e-8  # compact planes have no byte for what is fainter


def fixed_planes(size: int) -> np.ndarray:
    """FIRST_LINE and CENTRE, which depend on the size alone."""
    offsets = np.abs(np.indices((size, size)) - (size - 1) / 2)
    centre = np.exp(-0.5 * (offsets**2).sum(0))
    planes = [offsets.max(0) == (size - 1) / 2, np.where(centre < 1e-30, 0, centre)]
    return np.stack(planes).reshape(2, -1).astype(np.float32)


@allocating_kernel
def point_cells(size: int) -> np.ndarray:
    """The cell of each point. The pass gets a corner of the rim, which no point touches."""
    cells = np.zeros(size * size + 1, np.uint16)
    for point in range(size * size):
        cells[point] = cell_at(point // size, point % size)
    return cells


@kernel
def lay_out(game: np.ndarray, setup: int, ply: int, cells: np.ndarray, size: int, maps: np.ndarray) -> int:
    """Fill `maps` with the board (the mover is OURS), ages and liberties before move `ply`. Return the ko cell.

    `cells` gives the cell of each point of the record, and so the symmetry. The last two maps are scratch space.
    """
    board, age, liberties = maps[0], maps[1], maps[2]
    now = setup + ply
    mover = game[now, COLOUR]
    clear(board, size)
    age[:] = 0
    taken = 0
    for index in range(now):
        cell = cells[np.uint64(game[index, POINT])]
        standing = game[index, TAKEN_BY] >= now
        board[cell] = standing * game[index, COLOUR] * mover
        age[cell] = standing * min(now - index, ply + 1)
        taken += game[index, TAKEN_BY] == now - 1
    board[cells[-1]] = EDGE  # where the passes landed
    count_liberties(board, liberties, maps[3], maps[4])
    if ply == 0 or game[now - 1, COLOUR] == mover:
        return NOWHERE
    return ko_cell(board, liberties, cells[game[now - 1, POINT]], taken)


@kernel
def _strip_rim(maps: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for point in range(out.shape[1]):
        cell = cells[point]
        out[0, point], out[1, point], out[2, point] = maps[0, cell], maps[1, cell], maps[2, cell]


@kernel
def _write_side(side: int, flat: np.ndarray, decay: np.ndarray, out: np.ndarray) -> None:
    board, age, liberties = flat[0], flat[1], flat[2]
    few, stones, history = (
        (OUR_LIBERTIES, OUR_STONES, OUR_AGE) if side == OURS else (THEIR_LIBERTIES, THEIR_STONES, THEIR_AGE)
    )
    # A loop a plane: each is simple enough to be vectorized.
    for point in range(len(board)):
        out[few, point] = (board[point] == side) & (liberties[point] == 1)
    for point in range(len(board)):
        out[few + 1, point] = (board[point] == side) & (liberties[point] == 2)
    for point in range(len(board)):
        out[few + 2, point] = (board[point] == side) & (liberties[point] >= 3)
    for point in range(len(board)):
        out[stones, point] = board[point] == side
    for point in range(len(board)):
        out[history, point] = out[stones, point] * decay[np.uint64(age[point])]


@kernel
def _spread(claims: np.ndarray, inside: np.ndarray, out: np.ndarray) -> bool:
    """Give each unclaimed point the claims of its neighbours. Return whether any point gained one."""
    gained = np.uint8(0)
    for above in range(CELLS - 2 * STRIDE):  # counted from 0, so that the compiler can vectorize it
        cell = above + STRIDE
        around = claims[above] | claims[cell - 1] | claims[cell + 1] | claims[cell + STRIDE]
        gain = np.uint8(around & inside[cell] & np.uint8(0xFF if claims[cell] == 0 else 0))
        out[cell] = claims[cell] | gain
        gained = np.uint8(gained | gain)
    return gained != 0


@kernel
def _write_nearer(board: np.ndarray, cells: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Spread both sides' claims a step at a time: a point is nearer to the side that reaches it alone."""
    claims, spare, inside, by_point = scratch[0], scratch[1], scratch[2], scratch[3]
    for cell in range(CELLS):
        claims[cell] = OUR_CLAIM * (board[cell] == OURS) + THEIR_CLAIM * (board[cell] == THEIRS)
        inside[cell] = (OUR_CLAIM | THEIR_CLAIM) * (board[cell] != EDGE)
    while _spread(claims, inside, spare) and _spread(spare, inside, claims):
        pass
    for point in range(out.shape[1]):
        by_point[point] = claims[cells[point]]
    for point in range(out.shape[1]):
        out[NEARER_US, point] = by_point[point] == OUR_CLAIM
    for point in range(out.shape[1]):
        out[NEARER_THEM, point] = by_point[point] == THEIR_CLAIM


@kernel
def _write_planes(flat: np.ndarray, ko: int, cells: np.ndarray, decay: np.ndarray, out: np.ndarray) -> None:
    """The planes of `complete`."""
    _write_side(OURS, flat, decay, out)
    _write_side(THEIRS, flat, decay, out)
    for point in range(out.shape[1]):
        out[KO, point] = cells[point] == ko
    for point in range(out.shape[1]):
        out[EMPTY_POINTS, point] = flat[0, point] == EMPTY


class Tables(NamedTuple):
    """What `encode` looks up."""

    size: int
    cells: np.ndarray  # [symmetry, point]
    fixed: np.ndarray
    decay: np.ndarray


def palette(size: int) -> np.ndarray:
    """The values of compact planes, whose bytes are indices into it. 0 and 1 stand for themselves."""
    values = np.unique(np.concatenate([DECAY, fixed_planes(size).ravel()]))
    return np.concatenate([[0, 1], values[(values > FAINT) & (values < 1)]], dtype=np.float32)


def tables(size: int, compact: bool = False) -> Tables:
    fixed, decay = fixed_planes(size), DECAY
    if compact:
        fixed, decay = (np.abs(part[..., None] - palette(size)).argmin(-1).astype(np.uint8) for part in (fixed, decay))
    return Tables(size, point_cells(size)[symmetries(size)], fixed, decay)


def workspace(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scratch space for one thread: maps by cell, maps by point, and claims."""
    return np.empty((5, CELLS), np.int32), np.empty((3, size * size), np.int32), np.zeros((4, CELLS), np.uint8)


@kernel
def encode(
    stones: np.ndarray,
    positions: np.ndarray,
    board_planes: int,
    known: Tables,
    scratch: tuple,
    reader: ladders.Reader | None,
    out: np.ndarray,
) -> None:
    """Write all of `out`, [positions, planes, size²]. Planes beyond `board_planes` are the rank's.

    The tactical planes need a `reader` whose board is the first of the maps.
    """
    maps, flat, claims = scratch
    cells, points = known.cells[0], out.shape[2]
    for number in range(len(positions)):
        position, planes = positions[number], out[number]
        game, seen_cells = stones[position[FIRST] :], known.cells[position[SYMMETRY]]
        ko = lay_out(game, position[SETUP], position[PLY], seen_cells, known.size, maps)
        _strip_rim(maps, cells, flat)
        _write_planes(flat, ko, cells, known.decay, planes)
        if board_planes > FIRST_LINE:
            for point in range(points):
                planes[FIRST_LINE, point] = known.fixed[0, point]
            for point in range(points):
                planes[CENTRE, point] = known.fixed[1, point]
            _write_nearer(maps[0], cells, claims, planes)
        if reader is not None:  # numba compiles this only for those who use it
            moves = game[position[SETUP] : position[SETUP] + position[PLY]]
            tactics.write(reader, maps[2], ko, moves, seen_cells, known.size, known.decay, planes)
        for plane in range(board_planes, len(planes)):
            mine = plane - board_planes + 1 == position[RANK]
            for point in range(points):
                planes[plane, point] = mine


@kernel
def mark_legal(stones: np.ndarray, positions: np.ndarray, tables: Tables, maps: np.ndarray, out: np.ndarray) -> None:
    """For each position and action, whether it is legal under simple ko. What the record plays next always is."""
    size, board, liberties = tables.size, maps[0], maps[2]
    for number in range(len(positions)):
        first, setup, ply = positions[number, FIRST], positions[number, SETUP], positions[number, PLY]
        cells = tables.cells[positions[number, SYMMETRY]]
        ko, played = lay_out(stones[first:], setup, ply, cells, size, maps), cells[stones[first + setup + ply, POINT]]
        for point in range(size * size):
            cell, breathes = np.int64(tables.cells[0, point]), False
            for offset in NEIGHBOURS:
                found, count = board[cell + offset], liberties[cell + offset]
                breathes |= (found == EMPTY) | ((found == OURS) & (count > 1)) | ((found == THEIRS) & (count == 1))
            out[number, point] = (board[cell] == EMPTY and breathes and cell != ko) or cell == played
        out[number, size * size] = True
