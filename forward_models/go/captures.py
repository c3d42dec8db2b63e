"""Proves that a chain in a small closed space cannot be taken, by trying every attack. That is how a seki lives.

A set of cells is an integer, with a bit for each.
"""

from collections.abc import Iterator

import numpy as np

from forward_models.go.rules import EMPTY, STRIDE

MOST_EMPTY = 6  # points in a space
LARGEST_NAKADE = 6  # who takes more stones than this has room to live
MOST_POSITIONS, MOST_DEPTH = 2000, 100  # beyond these, nothing is proven


class _TooHard(Exception):
    pass


def as_bits(marked: np.ndarray) -> int:
    return int.from_bytes(np.packbits(marked, bitorder="little").tobytes(), "little")


def as_marks(cells: int, count: int) -> np.ndarray:
    packed = np.frombuffer(cells.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").astype(bool)


def around(cells: int) -> int:
    return cells << 1 | cells >> 1 | cells << STRIDE | cells >> STRIDE


def _flood(cells: int, within: int) -> int:
    while (larger := cells | around(cells) & within) != cells:
        cells = larger
    return cells


def _each(cells: int) -> Iterator[int]:
    while cells:
        yield (lowest := cells & -cells)
        cells ^= lowest


def chains(touched: int, stones: int) -> Iterator[int]:
    """Those of `stones` that have a cell in `touched`."""
    while left := touched & stones:
        yield (chain := _flood(left & -left, stones))
        stones &= ~chain


class _Siege:
    """The attacker begins and wins every ko. Nobody plays outside the space, so chains that breathe there are safe."""

    def __init__(self, prey: int, points: int, outside: int) -> None:
        self._prey, self._points, self._outside, self._tried = prey, points, outside, 0
        self._lost: set[tuple[int, int]] = set()
        self._held: set[tuple[int, int]] = set()  # so far: a position that repeats counts as held

    def succeeds(self, ours: int, theirs: int) -> bool:
        while True:
            known, self._held = len(self._lost), set()
            if self._falls(ours, theirs, 0):
                return True
            if len(self._lost) == known:  # else a position that was counted as held may be among them
                return False

    def _moves(self, mover: int, other: int) -> Iterator[tuple[int, int, int]]:
        """Each legal one: its point, the mover's stones after it, and those that it takes."""
        empty = self._points & ~mover & ~other
        for point in _each(empty & ~self._outside):
            free = empty ^ point
            taken = sum(chain for chain in chains(around(point), other) if not around(chain) & free)
            if taken or around(_flood(point, mover)) & free:
                yield point, mover | point, taken

    def _falls(self, ours: int, theirs: int, depth: int) -> bool:
        """With the attacker to move."""
        if (position := (ours, theirs)) in self._lost or position in self._held:
            return position in self._lost
        self._tried += 1
        if self._tried > MOST_POSITIONS or depth > MOST_DEPTH:
            raise _TooHard
        self._held.add(position)
        attacks = list(self._moves(theirs, ours))
        if any(taken & self._prey for _, _, taken in attacks) or not all(
            self._has_answer(ours ^ taken, after, point, taken, depth) for point, after, taken in attacks
        ):
            self._lost.add(position)
        return position in self._lost

    def _has_answer(self, ours: int, theirs: int, attack: int, lost: int, depth: int) -> bool:
        answers = [(ours, 0)]  # the pass
        for point, after, taken in self._moves(ours, theirs):
            if (point, taken) != (lost, attack):  # that would take a ko straight back
                answers.append((after, taken))
        answers.sort(key=lambda answer: -answer[1].bit_count())
        return any(
            taken.bit_count() > LARGEST_NAKADE or not self._falls(after, theirs ^ taken, depth + 1)
            for after, taken in answers
        )


def walls_that_keep(chain: int, board: np.ndarray, colour: int) -> int | None:
    """None unless the chain is proven safe. Else the other stones of its colour, whose life the proof needs."""
    ours, theirs, empty = (as_bits(board == each) for each in (colour, -colour, EMPTY))
    space, enclosed = _flood(chain, ours | empty), 0
    if (space & empty).bit_count() > MOST_EMPTY:
        return None
    for neighbour in chains(around(space), theirs):
        wider = space | _flood(around(neighbour) & empty, ours | empty)
        if (wider & empty).bit_count() <= MOST_EMPTY:
            space, enclosed = wider, enclosed | neighbour
    try:
        if _Siege(chain, ours | theirs | empty, empty & ~space).succeeds(ours, theirs):
            return None
    except _TooHard:
        return None
    return around(enclosed) & ours & ~space
