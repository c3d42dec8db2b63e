"""Kernels for games under way: which moves are legal, and who owns what. Boards here hold BLACK and WHITE."""

import numpy as np

from forward_models.go.ladders import Reader, play, take_back, trace
from forward_models.go.rules import (
    BLACK,
    CELLS,
    COLOUR,
    EDGE,
    EMPTY,
    NEIGHBOURS,
    NEVER,
    POINT,
    STRIDE,
    TAKEN_BY,
    WHITE,
    cell_at,
    clear,
)
from forward_models.kernels import allocating_kernel, kernel

# What a move on a point would be. From REPEATS on, it is legal under simple ko; from OWN_EYE on, under superko too.
OCCUPIED, SUICIDE, KO, REPEATS, OWN_EYE, SELF_ATARI, FINE = range(7)
DIAGONALS = (-STRIDE - 1, -STRIDE + 1, STRIDE - 1, STRIDE + 1)
ZOBRIST = np.random.default_rng(0).integers(2**63, size=(3, CELLS))  # by colour + 1, then cell


@kernel
def set_up(stones: np.ndarray, size: int, board: np.ndarray) -> None:
    """The position after a replayed table of stones."""
    clear(board, size)
    for row in range(len(stones)):
        point = stones[row, POINT]
        if point < size * size and stones[row, TAKEN_BY] == NEVER:
            board[cell_at(point // size, point % size)] = stones[row, COLOUR]


@allocating_kernel
def position_hashes(stones: np.ndarray, size: int) -> np.ndarray:
    """A hash of the board before each row, and after the last."""
    hashes = np.zeros(len(stones) + 1, np.int64)
    for row in range(len(stones)):
        point = stones[row, POINT]
        if point < size * size:
            stone = ZOBRIST[stones[row, COLOUR] + 1, cell_at(point // size, point % size)]
            hashes[row + 1] ^= stone
            if stones[row, TAKEN_BY] != NEVER:
                hashes[stones[row, TAKEN_BY] + 1] ^= stone
        hashes[row + 1] ^= hashes[row]
    return hashes


@kernel
def is_eye(board: np.ndarray, cell: int, colour: int) -> bool:
    """Enclosed by `colour`, with too few of the other's stones on its diagonals to be false."""
    for offset in NEIGHBOURS:
        if board[cell + offset] != colour and board[cell + offset] != EDGE:
            return False
    enemies, at_edge = 0, False
    for offset in DIAGONALS:
        enemies += board[cell + offset] == -colour
        at_edge |= board[cell + offset] == EDGE
    return enemies + at_edge < 2


@kernel
def try_move(on: Reader, cell: int, colour: int, position: int) -> tuple[int, int, int]:
    """The liberties that it would leave its chain, up to two; the stones that it would take; and the hash after it."""
    height = play(on, cell, colour, 0)
    liberties, after = trace(on, cell, 2)[1], position ^ ZOBRIST[colour + 1, cell]
    for change in range(1, height):
        after ^= ZOBRIST[1 - colour, on.changes[change, 0]]
    take_back(on, height, 0)
    return liberties, height - 1, after


@allocating_kernel
def _judge(on: Reader, cell: int, colour: int, seen: np.ndarray) -> int:
    liberties, taken, after = try_move(on, cell, colour, seen[-1])
    if not liberties:
        return SUICIDE
    for ago in range(1, len(seen)):
        if seen[-1 - ago] == after:
            return KO if ago == 1 else REPEATS
    if is_eye(on.board, cell, colour):
        return OWN_EYE
    return SELF_ATARI if liberties == 1 and not taken else FINE


@allocating_kernel
def judge_moves(stones: np.ndarray, setup: int, colour: int, size: int, on: Reader) -> np.ndarray:
    """What each move of `colour` would be, the pass last."""
    set_up(stones, size, on.board)
    seen, verdicts = position_hashes(stones, size)[setup:], np.full(size * size + 1, FINE, np.int8)
    for point in range(size * size):
        cell = cell_at(point // size, point % size)
        verdicts[point] = _judge(on, cell, colour, seen) if on.board[cell] == EMPTY else OCCUPIED
    return verdicts


@allocating_kernel
def areas(board: np.ndarray) -> np.ndarray:
    """By cell: a stone's colour, or that of the only side whose stones an empty point reaches (Tromp and Taylor)."""
    owners = np.where(board == EDGE, EMPTY, board)
    region, seen = np.empty(CELLS, np.int64), np.zeros(CELLS, np.bool_)
    for start in range(CELLS):
        if board[start] != EMPTY or seen[start]:
            continue
        region[0], seen[start] = start, True
        length, visited, black, white = 1, 0, False, False
        while visited < length:
            for offset in NEIGHBOURS:
                cell = region[visited] + offset
                black, white = black or board[cell] == BLACK, white or board[cell] == WHITE
                if board[cell] == EMPTY and not seen[cell]:
                    region[length], seen[cell] = cell, True
                    length += 1
            visited += 1
        owners[region[:length]] = BLACK * black + WHITE * white
    return owners


@allocating_kernel
def chain_sums(on: Reader, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` by point, with each stone's replaced by the sum over its chain."""
    by_cell, sums = np.zeros(CELLS), values.astype(np.float64)
    by_cell[cells] = values
    for point, cell in enumerate(cells):
        if on.board[cell] != EMPTY:
            sums[point] = by_cell[on.chain[: trace(on, np.int64(cell), CELLS)[0]]].sum()
    return sums
