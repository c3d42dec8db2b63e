"""Ladders as KataGo's inputs define them.

The hunter fills one of two liberties, and the prey extends or captures a neighbour. The prey is free once it has three
liberties, or two at its turn, or if the hunter has just taken a ko. It is caught if it lives only by a double ko.
"""

from typing import NamedTuple

import numpy as np

from forward_models.go.ladders import Reader, can_capture, play, reader, take_back, trace, two_liberties
from forward_models.go.rules import CELLS, EDGE, NEIGHBOURS, NOWHERE, THEIRS
from forward_models.kernels import kernel

MAX_POSITIONS = 25_000  # in one search, after which the prey counts as free
WINS = -1  # instead of a number of moves to try
TRIED, COUNT, HEIGHT, KO = range(4)  # columns of the frames


class Search(NamedTuple):
    """A row for each level of the search, since numba cannot cache recursion. Running out of them catches the prey."""

    on: Reader
    frames: np.ndarray
    moves: np.ndarray


def search(board: np.ndarray, size: int) -> Search:
    levels = size * size * 3 // 2 + 1
    on = reader(board)._replace(changes=np.empty((CELLS + 2 * (levels + 2), 2), np.int32))
    return Search(on, np.empty((levels, 4), np.int32), np.empty((levels, CELLS), np.int16))


@kernel
def _is_lone_in_atari(on: Reader, cell: int) -> bool:
    stones, liberties = trace(on, cell, 2)
    return stones == 1 and liberties == 1


@kernel
def _takes_a_ko(on: Reader, cell: int, victim: int) -> bool:
    in_atari, lone = 0, 0
    for offset in NEIGHBOURS:
        if on.board[cell + offset] == victim:
            in_atari += trace(on, cell + offset, 2)[1] == 1
            lone += _is_lone_in_atari(on, cell + offset)
        elif on.board[cell + offset] != EDGE:
            return False
    return in_atari == lone == 1


@kernel
def _is_useless_ko(on: Reader, cell: int, colour: int, height: int) -> bool:
    """Whether this liberty is the mouth of a ko, by whose filling `colour` would gain no third one."""
    if not _takes_a_ko(on, cell, colour):
        return False
    after = play(on, cell, colour, height)
    liberties = trace(on, cell, 3)[1]
    take_back(on, after, height)
    return liberties < 3


@kernel
def _ataris(on: Reader, prey: int, height: int, out: np.ndarray) -> int:
    stones, liberties = trace(on, prey, 3)
    if liberties != 2:
        return WINS if liberties < 2 else 0
    first, second = two_liberties(on, stones)
    colour = on.board[prey]
    is_double_ko = _is_useless_ko(on, first, colour, height) and _is_useless_ko(on, second, colour, height)
    if is_double_ko and not can_capture(on, prey):
        return WINS
    out[0], out[1] = first, second
    return 2


@kernel
def _add(cell: int, out: np.ndarray, count: int) -> int:
    for known in out[:count]:
        if known == cell:
            return count
    out[count] = cell
    return count + 1


@kernel
def _escapes(on: Reader, prey: int, out: np.ndarray) -> int:
    stones, liberties = trace(on, prey, 2)
    if liberties > 1:
        return WINS
    way_out, count = two_liberties(on, stones)[0], 0
    for member in range(stones):
        on.prey[member] = on.chain[member]
    for member in range(stones):
        for offset in NEIGHBOURS:
            cell = on.prey[member] + offset
            if on.board[cell] == -on.board[prey]:
                hunters, liberties = trace(on, cell, 2)
                if liberties == 1:
                    count = _add(two_liberties(on, hunters)[0], out, count)
    return _add(way_out, out, count)


@kernel
def _is_caught(room: Search, prey: int, base: int) -> bool:
    """With the prey to move, as it is on the even levels. `base` changes are kept."""
    on, frames, moves = room
    colour, level, height, ko = on.board[prey], 0, base, NOWHERE
    for _ in range(MAX_POSITIONS):
        is_last = level == len(frames) - 1
        if level % 2:
            count = WINS if is_last else _ataris(on, prey, height, moves[level])
        elif is_last:
            count = 0
        else:
            count = WINS if ko != NOWHERE else _escapes(on, prey, moves[level])
        frames[level, TRIED], frames[level, COUNT], frames[level, HEIGHT], frames[level, KO] = 0, count, height, ko
        mover_wins = count == WINS
        while True:
            frame = frames[level]
            if mover_wins or frame[TRIED] == frame[COUNT]:
                if not level:
                    take_back(on, height, base)
                    return not mover_wins
                level, mover_wins = level - 1, not mover_wins
                continue
            cell = np.int64(moves[level, frame[TRIED]])
            frame[TRIED] += 1
            if cell == frame[KO]:
                continue
            height = play(on, cell, -colour if level % 2 else colour, take_back(on, height, frame[HEIGHT]))
            if trace(on, cell, 1)[1]:
                is_ko = height - frame[HEIGHT] == 2 and _is_lone_in_atari(on, cell)
                level, ko = level + 1, on.changes[height - 1, 0] if is_ko else NOWHERE
                break
    take_back(on, height, base)
    return False


@kernel
def _atari_works(room: Search, prey: int, atari: int) -> bool:
    on = room.on
    height = play(on, atari, -on.board[prey], 0)
    works = trace(on, atari, 1)[1] > 0 and _is_caught(room, prey, height)
    take_back(on, height, 0)
    return works


@kernel
def mark(room: Search, liberties: np.ndarray, ko: int, caught: np.ndarray, catches: np.ndarray) -> None:
    """By cell: the stones that a ladder captures, and the ataris that begin one on THEIRS. Spoils `liberties`."""
    on = room.on
    caught[:], catches[:] = False, False
    for prey in range(CELLS):
        if liberties[prey] == 1:
            is_caught = _is_caught(room, prey, 0)
        elif liberties[prey] == 2:
            is_caught = False
            for atari in two_liberties(on, trace(on, prey, CELLS)[0]):
                if atari != ko and _atari_works(room, prey, atari):
                    is_caught = True
                    catches[atari] |= on.board[prey] == THEIRS
        else:
            continue
        for member in range(trace(on, prey, CELLS)[0]):
            caught[on.chain[member]], liberties[on.chain[member]] = is_caught, NOWHERE
