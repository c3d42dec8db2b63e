"""Tells dead stones from living ones by playing the game out many times, with urgent answers or else at random."""

import numpy as np

from forward_models.go.ladders import Reader, play, take_back, trace, two_liberties
from forward_models.go.patterns import AROUND, is_urgent
from forward_models.go.referee import areas, is_eye
from forward_models.go.rules import BLACK, CELLS, EMPTY, NEIGHBOURS, NOWHERE, WHITE
from forward_models.kernels import allocating_kernel, kernel

MAX_MOVES = 1000  # of a playout, in which only simple ko is barred
SMALLEST_NAKADE, LARGEST_NAKADE = 3, 6  # stones


@kernel
def _try(on: Reader, cell: int, colour: int, ko: int, sacrifice: int) -> int:
    """Play if it is sensible, and return the number of cells changed. At most `sacrifice` stones may go into atari."""
    if cell == ko or on.board[cell] != EMPTY or is_eye(on.board, cell, colour):
        return 0
    height = play(on, cell, colour, 0)
    stones, liberties = trace(on, cell, 2)
    if not liberties or (liberties == 1 and height == 1 and stones > sacrifice):
        return take_back(on, height, 0)
    return height


@kernel
def _take_a_liberty(on: Reader, chain: int, colour: int, ko: int, most: int) -> int:
    """Play beside a chain of either side, if it has at most so many liberties, which is one or two."""
    stones, liberties = trace(on, chain, most + 1)
    if liberties > most:
        return 0
    first, second = two_liberties(on, stones)
    changed = _try(on, first, colour, ko, 0)
    return changed if changed or second == NOWHERE else _try(on, second, colour, ko, 0)


@kernel
def _defend(on: Reader, chain: int, ko: int) -> int:
    """With one or two liberties, attack a neighbour that has no more. Failing that, run from an atari."""
    colour = np.int64(on.board[chain])
    stones, liberties = trace(on, chain, 3)
    if liberties > 2 or (liberties == 2 and stones == 1):
        return 0
    for member in range(stones):
        on.prey[member] = on.chain[member]
    for member in range(stones):
        for offset in NEIGHBOURS:
            cell = on.prey[member] + offset
            changed = _take_a_liberty(on, cell, colour, ko, liberties) if on.board[cell] == -colour else 0
            if changed:
                return changed
    return _take_a_liberty(on, chain, colour, ko, 1)


@kernel
def _vital_point(on: Reader, taken: np.ndarray) -> int:
    """Of the space that a capture has left: the one point with the most neighbours in it, if there is one."""
    best, most = NOWHERE, 0
    for cell in taken:
        count = 0
        for offset in NEIGHBOURS:
            count += on.board[cell + offset] == EMPTY
        if count >= most:
            best, most = cell if count > most else NOWHERE, count
    return best


@kernel
def _answer(on: Reader, changed: int, ko: int, first: int) -> int:
    """Answer the last move, which `changed` so many cells. The shapes around it are tried from `first` on."""
    last = np.int64(on.changes[0, 0])
    colour = -np.int64(on.board[last])
    vital = _vital_point(on, on.changes[1:changed, 0]) if SMALLEST_NAKADE < changed <= LARGEST_NAKADE + 1 else NOWHERE
    played = 0 if vital == NOWHERE else _try(on, vital, colour, ko, 0)
    if not played:
        played = _take_a_liberty(on, last, colour, ko, 1)
    for offset in NEIGHBOURS:
        if not played and on.board[last + offset] == colour:
            played = _defend(on, last + offset, ko)
    for number in range(len(AROUND)):
        cell = last + AROUND[(first + number) % len(AROUND)]
        if not played and on.board[cell] == EMPTY and is_urgent(on.board, cell):
            played = _try(on, cell, colour, ko, 0)
    return played


@kernel
def _is_dead_shape(on: Reader, stones: int) -> bool:
    """Whether the chain just traced would leave room for one eye only. To give up any other would lose a seki."""
    links, most = 0, 0
    for member in range(min(stones, LARGEST_NAKADE)):
        count = 0
        for offset in NEIGHBOURS:
            count += on.board[on.chain[member] + offset] == on.board[on.chain[0]]
        links, most = links + count, max(most, count)
    # One stone touches all the others, or all but the far corner of a square.
    return stones <= LARGEST_NAKADE and (most == stones - 1 or (most == stones - 2 and links == 2 * stones))


@kernel
def _try_at_random(on: Reader, cell: int, colour: int, ko: int) -> int:
    """In place of a self-atari, it plays on the last liberty if that is safe."""
    if on.board[cell] != EMPTY:
        return 0
    changed = _try(on, cell, colour, ko, CELLS)
    if changed != 1:
        return changed
    stones, liberties = trace(on, cell, 2)
    if liberties > 1:
        return changed
    way_out, sacrifice = two_liberties(on, stones)[0], stones * _is_dead_shape(on, stones)
    take_back(on, changed, 0)
    return _try(on, way_out, colour, ko, 0) or _try(on, cell, colour, ko, sacrifice)


@allocating_kernel
def _play_out(on: Reader, colour: int, cells: np.ndarray, random: np.random.Generator) -> None:
    changed, ko, passes = 0, NOWHERE, 0
    for _ in range(MAX_MOVES):
        changed, untried = _answer(on, changed, ko, int(random.random() * len(AROUND))) if changed else 0, len(cells)
        while untried and not changed:
            pick, untried = int(random.random() * untried), untried - 1
            cells[pick], cells[untried] = cells[untried], cells[pick]
            changed = _try_at_random(on, cells[untried], colour, ko)
        passes = 0 if changed else passes + 1
        ko = on.changes[1, 0] if changed == 2 and trace(on, on.changes[0, 0], 2) == (1, 1) else NOWHERE
        colour = -colour
        if passes == 2:
            break


@allocating_kernel
def outcomes(on: Reader, cells: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """[count, points]: who owns each of `cells` after a playout. The sides take turns to begin."""
    start, owners, shuffled = on.board.copy(), np.empty((count, len(cells)), np.int8), cells.astype(np.int64)
    for number in range(count):
        _play_out(on, BLACK if number % 2 else WHITE, shuffled, random)
        owners[number] = areas(on.board)[cells]
        on.board[:] = start
    return owners
