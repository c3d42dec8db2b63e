"""Lets some games of a puzzle begin within an earlier one that went well (Salimans and Chen 2018).

Random play hardly ever solves a puzzle. From near the end of a lucky game, the goal is reached often, and what is
learned there spreads outward. With chance in the moves, that game's luck would come again and flatter its positions.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from forward_models.games.openings import Start

SHARE = 0.5  # of the new games
GAMES = 256  # that are kept, and that make up the mean return


class Restarts:
    def __init__(self) -> None:
        self._returns: deque[float] = deque(maxlen=GAMES)
        self._good: deque[tuple[int, list[int]]] = deque(maxlen=GAMES)

    def consider(self, seed: int, moves: list[int], result: float, is_restart: bool) -> None:
        """A restart that went well is kept too, since its random first moves took it further from the goal."""
        if self._returns and result > np.mean(self._returns):
            self._good.append((seed, moves))
        if not is_restart:
            self._returns.append(result)

    def draw(self, random: np.random.Generator) -> Start | None:
        """None for a new game. Every scale of distance from the end is as likely."""
        if not self._good or random.random() >= SHARE:
            return None
        seed, moves = self._good[random.integers(len(self._good))]
        return Start(seed, moves[: -int((len(moves) + 1) ** random.random())])

    def state_dict(self) -> dict[str, Any]:
        return {"returns": self._returns, "good": self._good}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._returns, self._good = saved["returns"], saved["good"]
