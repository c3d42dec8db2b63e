"""Plays many games against itself, and turns each that ends into positions to learn from."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bundles.games import OTHER_VALUES
from forward_models.games.base import Positions
from forward_models.games.openings import Start, random_openings
from framework.acting.search.circles import Trail
from framework.acting.search.policy import Search
from framework.acting.search.restarts import Restarts

LEGAL = 1e-6  # a target gives each legal action at least this, so the mask follows it through any symmetry
RESTART_OPENING = 3  # times the usual random moves, which must lead off the known path


class _Position(NamedTuple):
    stored: np.ndarray
    policy: np.ndarray
    values: np.ndarray  # each player's return as the search expects it, and NaN where it does not say
    mover: int
    earned: np.ndarray  # by each player, so far


class Finished(NamedTuple):
    rows: dict[str, np.ndarray]  # stored, policy, the values and the game's final targets
    returns: list[float]  # of each player
    moves: list[int]
    seed: int
    is_restart: bool
    to_come: np.ndarray  # [positions, players]: what was really earned from there on


def value_targets(values: list[float], result: float, td_lambda: float) -> np.ndarray:
    """One player's λ-returns over the search's values, of which some may be NaN."""
    targets, later = np.empty(len(values), np.float32), result
    for ply in reversed(range(len(values))):
        if not math.isnan(values[ply]):
            later = (1 - td_lambda) * values[ply] + td_lambda * later
        targets[ply] = later
    return targets


def _on_trail(trail: Trail, position: _Position, chosen: int) -> int:
    return trail.choose(position.stored, position.earned[0], chosen, position.policy)


def _columns_of_0_2_0(stored: np.ndarray, policy: np.ndarray, value: np.ndarray, sign: np.ndarray) -> list[np.ndarray]:
    """Its games were all duels, with player 0's value and the mover as a sign."""
    return [stored, policy, np.column_stack([value, -value]), (1 - sign) // 2, np.zeros((len(sign), 2), np.float32)]


class SelfPlayCollector:
    def __init__(self, search: Search, count: int, random: np.random.Generator) -> None:
        self.search, self._game, self._count, self._random = search, search.game, count, random
        self._moves: list[list[int]] = []  # of each game under way, its opening included
        self._seeds, self._are_restarts, self._restarts = [0] * count, [False] * count, Restarts()
        self._positions: list[list[_Position]] = []
        self._is_puzzle = self._game.is_cooperative and not self._game.moves_have_chance
        self._trails = [Trail() for _ in range(count)]

    def example(self) -> dict[str, np.ndarray]:
        """One position, in the form of `Finished.rows`."""
        seen = self._game.look(states := self._game.initial(1))
        rows = {"stored": self._game.store(states, seen.obs), "policy": seen.legal.astype(np.float16)}
        return rows | self._value_columns(seen.returns()) | self._game.final_targets(states)

    def _value_columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """From [positions, players], with the mover first."""
        if self._game.is_duel or self._game.num_players == 1:
            return {"value": values[:, 0]}
        return {"value": values[:, 0], OTHER_VALUES: values[:, 1:]}

    def _begin(self, rows: np.ndarray, opening_moves: int) -> np.ndarray:
        """New games in these rows. Returns their states."""
        starts = [Start(seed, []) for seed in self._game.new_seeds(len(rows), self._random)]
        for place in np.flatnonzero(rows % 2).tolist():  # by row, so that these short games get half of the moves
            starts[place] = self._restarts.draw(self._random) or starts[place]
        lengths = self._random.integers(opening_moves + 1, size=len(rows))
        lengths *= np.array([RESTART_OPENING if start.moves else 1 for start in starts], int)
        states, openings = random_openings(self._game, lengths, self._random, starts=starts)
        for row, start, moves in zip(rows, starts, openings, strict=True):
            self._moves[row], self._positions[row], self._trails[row] = moves, [], Trail()
            self._seeds[row], self._are_restarts[row] = start.seed, bool(start.moves)
        return states

    def _by_player(self, value: np.ndarray, seen: Positions) -> np.ndarray:
        is_mover = seen.mover[:, None] == np.arange(self._game.num_players)
        return np.where(is_mover, value[:, None], -value[:, None] if self._game.is_duel else np.nan)

    def step(self, opening_moves: int, td_lambda: float) -> list[Finished]:
        """One move in every game. Those that end make way for new ones."""
        game = self._game
        if not self._moves:
            self._moves, self._positions = [[]] * self._count, [[]] * self._count
            self._states = self._begin(np.arange(self._count), opening_moves)
        found = self.search.search(self._states, seen := game.look(self._states))
        policies = (np.maximum(found.policy, LEGAL) * seen.legal).astype(np.float16)
        stored, values = game.store(self._states, seen.obs).copy(), self._by_player(found.value, seen)
        made = list(map(_Position, stored, policies, values, seen.mover, seen.returns()))
        actions = found.action.tolist()
        if self._is_puzzle:
            actions = list(map(_on_trail, self._trails, made, actions))
        for positions, moves, position, action in zip(self._positions, self._moves, made, actions, strict=True):
            positions.append(position)
            moves.append(action)
        game.require_end(max(map(len, self._moves)))
        self._states = game.step(self._states, np.array(actions))
        seen = game.look(self._states)
        ended, returns = np.flatnonzero(~seen.ongoing), seen.returns()
        finished = [self._finish(row, returns[row], td_lambda) for row in ended.tolist()]
        if self._is_puzzle:
            for each in finished:
                self._restarts.consider(each.seed, each.moves, each.returns[0], each.is_restart)
            self._restarts.scout(game, len(finished) * self.search.simulations, self._random)
        self._states[ended] = self._begin(ended, opening_moves)
        return finished

    def _finish(self, row: int, returns: np.ndarray, td_lambda: float) -> Finished:
        stored, policies, values, movers, earned = map(np.array, zip(*self._positions[row], strict=True))
        pairs = zip(values.T.tolist(), returns.tolist(), strict=True)
        targets = np.column_stack([value_targets(*pair, td_lambda) for pair in pairs]) - earned
        seats = (movers[:, None] + np.arange(len(returns))) % len(returns)
        rows = {"stored": stored, "policy": policies} | self._value_columns(np.take_along_axis(targets, seats, 1))
        for name, target in self._game.final_targets(self._states[[row]]).items():
            rows[name] = np.concatenate([target, -target])[movers]
        played = self._moves[row], self._seeds[row], self._are_restarts[row]
        return Finished(rows, (returns + 0.0).tolist(), *played, returns - earned)

    def state_dict(self) -> dict[str, Any]:
        """The states may be any objects, so they are saved as the seeds and moves that lead to them."""
        columns = zip(*(position for positions in self._positions for position in positions), strict=True)
        counts = [len(positions) for positions in self._positions]
        starts = {"seeds": self._seeds, "are_restarts": self._are_restarts, "restarts": self._restarts.state_dict()}
        return {"moves": self._moves, "counts": counts, "positions": list(map(np.array, columns)), **starts}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._moves, columns = saved["moves"], saved["positions"]
        if "seeds" in saved:
            self._seeds, self._are_restarts = saved["seeds"], saved["are_restarts"]
            self._restarts.load_state_dict(saved["restarts"])
        elif columns:
            columns = _columns_of_0_2_0(*columns)
        positions = (_Position(*row) for row in zip(*columns, strict=True))
        self._positions = [[next(positions) for _ in range(count)] for count in saved["counts"]]
        self._states = self._game.replay(self._moves, self._seeds[: len(self._moves)])
        if self._is_puzzle:
            self._retrace()

    def _retrace(self) -> None:
        self._trails = [Trail() for _ in range(self._count)]
        for trail, positions, moves in zip(self._trails, self._positions, self._moves, strict=False):
            for position, action in zip(positions, moves[len(moves) - len(positions) :], strict=True):
                _on_trail(trail, position, action)
