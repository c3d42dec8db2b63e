"""Games between two players, all at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from forward_models.games.base import BatchedGame, Positions, random_actions
from framework.acting.search.gumbel import GumbelSearch
from framework.acting.search.network import Network
from framework.acting.search.policy import Search
from framework.acting.search.puct import PuctSearch

SMALL_BUDGET = 64  # simulations
OPENING_MOVES = 4
RESIGN = -1  # in place of an action


class Turn(NamedTuple):
    """The games in which one side is to move."""

    game: BatchedGame
    states: np.ndarray
    seen: Positions
    moves: list[list[int]]  # so far
    numbers: list[int]  # of the games


Side = Callable[[Turn], np.ndarray]  # gives an action for each game


def best_search(game: BatchedGame, network: Network, simulations: int) -> Search:
    return (GumbelSearch if simulations <= SMALL_BUDGET else PuctSearch)(game, network, simulations)


def searching(search: Search) -> Side:
    return lambda turn: search.search(turn.states, turn.seen).action


def at_random(random: np.random.Generator) -> Side:
    return lambda turn: random_actions(turn.seen.legal, random)


class Arena:
    """Games 2n and 2n + 1 share an opening, and we are player 0 in the first. `numbers` picks those to play.

    With `our_seat`, we always have that one, and each game has an opening of its own.
    """

    def __init__(
        self,
        game: BatchedGame,
        numbers: Sequence[int],
        openings: Callable[[int], list[int]],
        our_seat: int | None = None,
    ) -> None:
        self.game, self.numbers = game, list(numbers)
        self.openings = [openings(number // 2 if our_seat is None else number) for number in numbers]
        self.moves = [list(each) for each in self.openings]
        self.states = np.concatenate([game.initial(0), game.replay(self.moves)])
        self.our_seats = np.array(numbers, int) % 2 if our_seat is None else np.full(len(numbers), our_seat)
        self.scores = np.full(len(numbers), np.nan)  # ours, from -1 to 1
        self.resigned = np.zeros(len(numbers), bool)

    def play(self, ours: Side, theirs: Side) -> Iterator[dict[str, Any]]:
        """Yields each round's positions and moves, once the scores of the games that it has ended are known."""
        game, rows = self.game, np.arange(len(self.states))
        seen = game.look(self.states)
        while len(rows):
            actions, our_turn = np.empty(len(rows), np.int64), seen.mover == self.our_seats[rows]
            for side, is_theirs in ((ours, our_turn), (theirs, ~our_turn)):
                if is_theirs.any():
                    actions[is_theirs] = side(self._turn(rows[is_theirs], seen.rows(is_theirs)))
            made, gives_up = {"s": seen.obs, "mask": seen.legal, "a": actions, "ours": our_turn}, actions == RESIGN
            self.resigned[rows[gives_up]], self.scores[rows[gives_up]] = True, np.where(our_turn[gives_up], -1, 1)
            rows, actions = rows[~gives_up], actions[~gives_up]
            for row, action in zip(rows.tolist(), actions.tolist(), strict=True):
                self.moves[row].append(action)
                game.require_end(len(self.moves[row]))
            self.states[rows] = game.step(self.states[rows], actions)
            seen = game.look(self.states[rows])
            self.scores[rows] = seen.result * (1 - 2 * self.our_seats[rows])
            rows, seen = rows[seen.ongoing], seen.rows(seen.ongoing)
            yield made

    def _turn(self, rows: np.ndarray, seen: Positions) -> Turn:
        moves, numbers = [self.moves[row] for row in rows], [self.numbers[row] for row in rows]
        return Turn(self.game, self.states[rows], seen, moves, numbers)
