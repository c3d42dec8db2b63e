"""A position of Go, as the user's code sees it."""

from collections.abc import Mapping

import numpy as np

from forward_models.go import notation
from forward_models.go.board import Board
from forward_models.go.rules import WHITE


class GoState:
    """A game so far, with whose turn it is. `ranks` has the strength of each colour, if a record has told.

    `rank_gap` is by how many stones White is the stronger player.
    """

    def __init__(self, game: Board, colour: int, ranks: Mapping[int, int] | None = None, rank_gap: float = 0) -> None:
        self.game, self.colour, self.ranks, self.rank_gap = game, colour, ranks, rank_gap

    @property
    def board(self) -> np.ndarray:
        """[size, size]: 1 for a black stone and -1 for a white one."""
        return self.game.colours().reshape(self.game.size, self.game.size).astype(np.int8)

    @property
    def mover(self) -> int:
        return int(self.colour == WHITE)

    def __str__(self) -> str:
        return notation.diagram(self.game)
