"""Plays many games against itself, and turns each that ends into positions to learn from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from forward_models.games.openings import random_openings
from framework.acting.search.policy import Search

LEGAL = 1e-6  # a target gives each legal action at least this, so the mask follows it through any symmetry


class _Position(NamedTuple):
    stored: np.ndarray
    policy: np.ndarray
    value: float  # the search's, for player 0
    sign: int  # 1 where player 0 moves, else -1


class Finished(NamedTuple):
    rows: dict[str, np.ndarray]  # stored, policy, value and the game's final targets
    result: float
    moves: list[int]


def value_targets(values: list[float], result: float, td_lambda: float) -> np.ndarray:
    """λ-returns over the search's values. All are player 0's."""
    targets, later = np.empty(len(values), np.float32), result
    for ply in reversed(range(len(values))):
        targets[ply] = later = (1 - td_lambda) * values[ply] + td_lambda * later
    return targets


class SelfPlayCollector:
    def __init__(self, search: Search, count: int, random: np.random.Generator) -> None:
        self.search, self._game, self._count, self._random = search, search.game, count, random
        self._moves: list[list[int]] = []  # of each game under way, its opening included
        self._positions: list[list[_Position]] = []

    def example(self) -> dict[str, np.ndarray]:
        """One position, in the form of `Finished.rows`."""
        seen = self._game.look(states := self._game.initial(1))
        policy, value = seen.legal.astype(np.float16), np.zeros(1, np.float32)
        return {
            "stored": self._game.store(states, seen.obs),
            "policy": policy,
            "value": value,
        } | self._game.final_targets(states)

    def _openings(self, count: int, opening_moves: int) -> tuple[np.ndarray, list[list[int]]]:
        return random_openings(self._game, self._random.integers(opening_moves + 1, size=count), self._random)

    def step(self, opening_moves: int, td_lambda: float) -> list[Finished]:
        """One move in every game. Those that end make way for new ones."""
        game = self._game
        if not self._moves:
            self._states, self._moves = self._openings(self._count, opening_moves)
            self._positions = [[] for _ in self._moves]
        found = self.search.search(self._states, seen := game.look(self._states))
        policies, signs = (np.maximum(found.policy, LEGAL) * seen.legal).astype(np.float16), 1 - 2 * seen.mover
        made = map(
            _Position, game.store(self._states, seen.obs).copy(), policies, (signs * found.value).tolist(), signs
        )
        for positions, moves, position, action in zip(
            self._positions, self._moves, made, found.action.tolist(), strict=True
        ):
            positions.append(position)
            moves.append(action)
        game.require_end(max(map(len, self._moves)))
        self._states = game.step(self._states, found.action)
        results = game.look(self._states).result
        ended = np.flatnonzero(~np.isnan(results))
        finished = [self._finish(row, float(results[row]), td_lambda) for row in ended.tolist()]
        self._states[ended], openings = self._openings(len(ended), opening_moves)
        for row, moves in zip(ended, openings, strict=True):
            self._moves[row], self._positions[row] = moves, []
        return finished

    def _finish(self, row: int, result: float, td_lambda: float) -> Finished:
        stored, policies, values, signs = zip(*self._positions[row], strict=True)
        value = value_targets(list(values), result, td_lambda) * np.array(signs, np.float32)
        rows = {"stored": np.array(stored), "policy": np.array(policies), "value": value}
        for name, target in self._game.final_targets(self._states[[row]]).items():
            rows[name] = np.concatenate([target, -target])[(np.array(signs) < 0).astype(int)]
        return Finished(rows, result, self._moves[row])

    def state_dict(self) -> dict[str, Any]:
        """The states may be any objects, so they are saved as the moves that lead to them."""
        columns = zip(*(position for positions in self._positions for position in positions), strict=True)
        counts = [len(positions) for positions in self._positions]
        return {"moves": self._moves, "counts": counts, "positions": [np.array(column) for column in columns]}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._moves, positions = saved["moves"], (_Position(*row) for row in zip(*saved["positions"], strict=True))
        self._positions = [[next(positions) for _ in range(count)] for count in saved["counts"]]
        self._states = self._game.replay(self._moves)
