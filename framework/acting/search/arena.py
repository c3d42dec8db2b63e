"""Games between two players, all at once."""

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


class Arena:
    """Games 2n and 2n + 1 share a random opening, and we are player 0 in the first. `numbers` picks those to play."""

    def __init__(self, game: BatchedGame, games: int, numbers: Sequence[int], opening_moves: int, seed: int) -> None:
        self._game, random, distinct = game, np.random.default_rng(seed), dict[tuple[int, ...], np.ndarray]()
        while 2 * (known := len(distinct)) < games:
            states, moves = random_openings(game, np.full(DRAWN_AT_ONCE, opening_moves), random)
            distinct |= {tuple(each): states[row : row + 1] for row, each in enumerate(moves)}
            if len(distinct) == known:  # the game has no more
                break
        openings = list(distinct)
        chosen = [openings[number // 2 % len(openings)] for number in numbers]
        self._states = np.concatenate([game.initial(0), *(distinct[each] for each in chosen)])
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
