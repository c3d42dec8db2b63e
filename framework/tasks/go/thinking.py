"""Long thinking about one game of Go, with the tree kept as the game goes on."""

import time
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from forward_models.go.board import Board
from forward_models.go.game import GoGame
from forward_models.go.rules import COLOUR, POINT
from framework.acting.search.anytime import AnytimeSearch, Estimates, Line
from framework.acting.search.network import Network

SCORE_SHARE = 0.25  # of the utility: by the value alone, all moves are equally good once a game is decided
SCORE_SCALE = 1.5  # points for each line of the board


class Budget(NamedTuple):
    """The search stops at the first limit that it reaches. Visits that a kept tree already has count too."""

    simulations: float = np.inf
    seconds: float = np.inf


class Thinker:
    def __init__(self, game: GoGame, network: Network) -> None:
        def utility(found: Estimates) -> np.ndarray:
            lead = np.tanh(found["score"] / (SCORE_SCALE * game.size))
            return (1 - SCORE_SHARE) * found["value"] + SCORE_SHARE * lead

        self.game, self._rows, self._setup = game, np.empty((0, 2), np.int16), -1
        has_score = "score" in network.bundle and "ownership" in network.bundle
        self.search = AnytimeSearch(game, network, *([("score", "ownership"), utility] if has_score else []))  # type: ignore[arg-type]

    def _follow(self, board: Board, colour: int, mask: np.ndarray) -> None:
        """`_rows` are the stones at the root, and then the colour that is to move there."""
        rows, known = np.append(board.stones[:, [POINT, COLOUR]], [[0, colour]], 0), len(self._rows) - 1
        since = rows[known:]
        follows = (
            board.setup == self._setup
            and len(rows) > known
            and len(board.moves) < 2 * board.size**2  # well short of the limit at which the tree's games end
            and np.array_equal(rows[:known], self._rows[:-1])
            and np.array_equal(since[:, 1], self._rows[-1, 1] * (-1) ** np.arange(len(since)))
        )
        if not (follows and self.search.advance(since[:-1, 0].tolist(), mask)):
            self.search.start(self.game.state_of(board, colour), mask)
        self._rows, self._setup = rows, board.setup

    def think(self, board: Board, colour: int, mask: np.ndarray, budget: Budget) -> Generator[None, None, None]:
        """Yields after each batch. On a clock, it stops as soon as the time left could not change its choice."""
        began, search = time.monotonic(), self.search
        with search.running():
            self._follow(board, colour, mask)
            kept = search.visits
            while not search.visits or not (search.is_finished or search.visits >= budget.simulations):
                search.simulate(int(min(max(budget.simulations - search.visits, 1), 2**31)))
                yield
                spent = max(time.monotonic() - began, 1e-6)
                if budget.seconds < np.inf and search.lead >= (budget.seconds - spent) * (search.visits - kept) / spent:
                    break

    def best_line(self, board: Board, colour: int, mask: np.ndarray, budget: Budget) -> Line:
        """Think without a pause."""
        for _ in self.think(board, colour, mask, budget):
            pass
        return self.search.lines()[0]
