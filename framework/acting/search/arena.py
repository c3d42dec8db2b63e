"""Games between two players, all at once."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame, Positions, random_actions, random_openings
from framework.acting.search.gumbel import GumbelSearch
from framework.acting.search.network import Network
from framework.acting.search.policy import Search
from framework.acting.search.puct import PuctSearch

Side = Callable[[np.ndarray, Positions], np.ndarray]  # from states to actions
SMALL_BUDGET = 64  # simulations
OPENING_MOVES = 4
DRAWN_AT_ONCE = 64  # openings; a fixed number, so that a longer match begins with the games of a shorter one


def best_search(game: BatchedGame, network: Network, simulations: int) -> Search:
    return (GumbelSearch if simulations <= SMALL_BUDGET else PuctSearch)(game, network, simulations)


def searching(search: Search) -> Side:
    return lambda states, seen: search.search(states, seen).action


def at_random(random: np.random.Generator) -> Side:
    return lambda states, seen: random_actions(seen.legal, random)


class Openings:
    """Distinct random openings, drawn when they are first needed. They repeat once the game has no more."""

    def __init__(self, moves: int, seed: int) -> None:
        self._lengths, self._random = np.full(DRAWN_AT_ONCE, moves), np.random.default_rng(seed)
        self._seen: set[tuple[int, ...]] = set()
        self._drawn: list[tuple[int, ...]] = []
        self._are_all, self._drawing = False, threading.Lock()

    def get(self, game: BatchedGame, number: int) -> tuple[int, ...]:
        with self._drawing:
            while number >= len(self._drawn) and not self._are_all:
                moves = map(tuple, random_openings(game, self._lengths, self._random)[1])
                new = [each for each in dict.fromkeys(moves) if each not in self._seen]
                self._seen.update(new)
                self._drawn += new
                self._are_all = not new
            return self._drawn[number % len(self._drawn)]


class Arena:
    """Games 2n and 2n + 1 share an opening, and we are player 0 in the first. `numbers` picks those to play."""

    def __init__(self, game: BatchedGame, numbers: Sequence[int], openings: Openings) -> None:
        self._game = game
        chosen = [openings.get(game, number // 2) for number in numbers]
        self._states = np.concatenate([game.initial(0), game.replay(chosen)])
        self.moves = [list(each) for each in chosen]
        self.our_seats = np.array(numbers, int) % 2
        self.scores = np.full(len(chosen), np.nan)  # ours, from -1 to 1

    def play(self, ours: Side, theirs: Side) -> Iterator[dict[str, Any]]:
        """Yields each round's positions and moves."""
        game, states, rows = self._game, self._states, np.arange(len(self._states))
        while True:
            seen = game.look(states)
            self.scores[rows] = seen.result * (1 - 2 * self.our_seats[rows])
            rows, states, seen = rows[seen.ongoing], states[seen.ongoing], _rows(seen, seen.ongoing)
            if not len(rows):
                return
            actions, our_turn = np.empty(len(rows), np.int64), seen.mover == self.our_seats[rows]
            for side, turn in ((ours, our_turn), (theirs, ~our_turn)):
                if turn.any():
                    actions[turn] = side(states[turn], _rows(seen, turn))
            for row, action in zip(rows.tolist(), actions.tolist(), strict=True):
                self.moves[row].append(action)
                game.require_end(len(self.moves[row]))
            states = game.step(states, actions)
            yield {"s": seen.obs, "mask": seen.legal, "a": actions, "ours": our_turn}


def _rows(seen: Positions, chosen: np.ndarray) -> Positions:
    return Positions(*(part[chosen] for part in seen))
