"""Lets some games of a puzzle begin within an earlier one that went well (Salimans and Chen 2018).

Random play hardly ever solves a puzzle. From near the end of a lucky game, the goal is reached often, and what is
learned there spreads outward. With chance in the moves, that game's luck would come again and flatter its positions.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame, random_actions
from forward_models.games.openings import Start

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

    def scout(self, game: BatchedGame, count: int, random: np.random.Generator) -> None:
        """While all games have gone alike, the network only leads astray, and random moves cover far more ground."""
        if self._good or not count:
            return
        seeds, rows, moves = game.new_seeds(count, random), np.arange(count), [list[int]() for _ in range(count)]
        seen = game.look(states := game.replay(moves, seeds))
        while len(rows):
            for row, action in zip(rows, (actions := random_actions(seen.legal, random)).tolist(), strict=True):
                moves[row].append(action)
            game.require_end(len(moves[rows[0]]))
            seen = game.look(states := game.step(states, actions))
            for row, result in zip(rows[~seen.ongoing], seen.returns()[~seen.ongoing, 0].tolist(), strict=True):
                if result > max(self._returns):
                    self._good.append((seeds[row], moves[row]))
            rows, states, seen = rows[seen.ongoing], states[seen.ongoing], seen.rows(seen.ongoing)

    def draw(self, random: np.random.Generator) -> Start | None:
        """None if no game has gone well yet. Every scale of distance from the end is as likely."""
        if not self._good:
            return None
        seed, moves = self._good[random.integers(len(self._good))]
        return Start(seed, moves[: -int((len(moves) + 1) ** random.random())])

    def state_dict(self) -> dict[str, Any]:
        return {"returns": self._returns, "good": self._good}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._returns, self._good = saved["returns"], saved["good"]
