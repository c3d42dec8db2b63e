"""A shuffle of rows that come in groups (the positions of games), with few groups in memory at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rows:
    """Some rows of one window."""

    window: Any  # what `load` made of the window's groups
    group: np.ndarray  # which of those groups
    row: np.ndarray  # which row of that group
    variant: np.ndarray  # a random byte a row, for augmentation


class WindowShuffle:
    """Each pass deals the groups into windows of at most `width`, and shuffles the rows within each window.

    Any position can be reached without walking to it, so a resumed run needs the position alone.
    """

    def __init__(self, counts: np.ndarray, width: int, load: Callable[[np.ndarray], Any]) -> None:
        self.total = int(counts.sum())
        self._counts, self._width, self._load = counts, width, load
        self._dealt: tuple[int, int] | None = None
        self._opened: tuple[int, int, int] | None = None

    def take(self, seed: int, start: int, count: int) -> list[Rows]:
        parts = []
        while count:
            lap, offset = divmod(start, self.total)
            self._deal(seed, lap)
            number = int(np.searchsorted(self._starts, offset, side="right")) - 1
            self._open(seed, lap, number)
            first = offset - int(self._starts[number])
            chosen = self._order[first : first + count]
            group = np.searchsorted(self._group_starts, chosen, side="right") - 1
            variant = self._variants[first : first + count]
            parts.append(Rows(self._window, group, chosen - self._group_starts[group], variant))
            start, count = start + len(chosen), count - len(chosen)
        return parts

    def _deal(self, seed: int, lap: int) -> None:
        if self._dealt != (seed, lap):
            groups = np.random.default_rng([seed, lap, 0]).permutation(np.flatnonzero(self._counts))
            # Equal windows: a last one of a few games would give batches of near copies.
            self._windows = np.array_split(groups, -(-len(groups) // self._width))
            self._starts = np.cumsum([0] + [self._counts[groups].sum() for groups in self._windows])
            self._dealt = (seed, lap)

    def _open(self, seed: int, lap: int, number: int) -> None:
        if self._opened != (seed, lap, number):
            groups = np.sort(self._windows[number])  # file order reads fastest
            self._window = self._load(groups)
            self._group_starts = np.concatenate([[0], np.cumsum(self._counts[groups])])
            random = np.random.default_rng([seed, lap, number + 1])
            self._order = random.permutation(int(self._group_starts[-1]))
            self._variants = random.integers(256, size=len(self._order), dtype=np.uint8)
            self._opened = (seed, lap, number)


class MixedShuffle:
    """Several shuffles, which each give their share of any stretch of rows. A pass ends when one of them has ended."""

    def __init__(self, parts: Sequence[WindowShuffle], weights: Sequence[float]) -> None:
        self._parts, exact = parts, [Fraction(str(weight)) for weight in weights]
        self._shares_of_rest = [weight / sum(exact[place:]) for place, weight in enumerate(exact)]
        self.total = min(int(part.total * sum(exact) / weight) for part, weight in zip(parts, exact, strict=True))
        while any(taken > part.total for taken, part in zip(self._taken(self.total), parts, strict=True)):
            self.total -= 1

    def _taken(self, rows: int) -> list[int]:
        """From each, for the first so many rows. No count ever falls as they grow."""
        counts: list[int] = []
        for share in self._shares_of_rest:
            counts.append(int((rows - sum(counts)) * share))
        return counts

    def take(self, seed: int, start: int, count: int) -> list[Rows]:
        spans = zip(self._parts, self._taken(start), self._taken(start + count), strict=True)
        return [rows for part, first, end in spans for rows in part.take(seed, first, end - first)]
