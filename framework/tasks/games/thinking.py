"""Long thinking about one game, with the tree kept as the game goes on."""

import time
from collections.abc import Generator, Hashable
from typing import NamedTuple

import numpy as np

from forward_models.games.base import BatchedGame
from framework.acting.search.anytime import AnytimeSearch, Line


class Budget(NamedTuple):
    """The search stops at the first limit that it reaches. Visits that a kept tree already has count too."""

    simulations: float = np.inf
    seconds: float = np.inf


class Root(NamedTuple):
    """A position to think about. Two with the same `origin` and `moves` must be the same."""

    game: BatchedGame
    states: np.ndarray  # one
    mask: np.ndarray  # the moves to choose among
    origin: Hashable
    moves: list[int]  # since the origin


class Thinker:
    def __init__(self, search: AnytimeSearch) -> None:
        self.search = search
        self._latest: Root | None = None

    def _follow(self, root: Root) -> None:
        before, self._latest = self._latest, root._replace(moves=list(root.moves))
        if before and before.origin == root.origin and root.moves[: len(before.moves)] == before.moves:
            is_kept = self.search.advance(root.moves[len(before.moves) :], root.mask)
        else:
            is_kept = False
        if not is_kept:
            self.search.start(root.states, root.mask)

    def think(self, root: Root, budget: Budget) -> Generator[None, None, None]:
        """Yields after each batch. On a clock, it stops as soon as the time left could not change its choice."""
        began, search = time.monotonic(), self.search
        with search.running():
            self._follow(root)
            kept = search.visits
            while not search.visits or not (search.is_finished or search.visits >= budget.simulations):
                search.simulate(int(min(max(budget.simulations - search.visits, 1), 2**31)))
                yield
                spent = max(time.monotonic() - began, 1e-6)
                if budget.seconds < np.inf and search.lead >= (budget.seconds - spent) * (search.visits - kept) / spent:
                    break

    def lines(self, root: Root, budget: Budget) -> list[Line]:
        """Think without a pause. The best line comes first."""
        for _ in self.think(root, budget):
            pass
        return self.search.lines()
