"""Games between two sides, all at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from forward_models.games.base import BatchedGame, Positions, random_actions
from forward_models.seeds import derive_seed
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


def seats_in_turn(game: BatchedGame) -> int:
    return 1 if game.is_cooperative else game.num_players


class Arena:
    """We take one seat, and the other side all the rest. `numbers` picks the games to play.

    Successive games share an opening and a seed, while we take each seat in turn. With `our_seat`, we always have that
    one. In a cooperative game, we have them all.
    """

    def __init__(
        self,
        game: BatchedGame,
        numbers: Sequence[int],
        openings: Callable[[int], list[int]],
        our_seat: int | None = None,
        seed: int = 0,
    ) -> None:
        self.game, self.numbers = game, list(numbers)
        seats = seats_in_turn(game) if our_seat is None else 1
        self.openings = [openings(number // seats) for number in numbers]
        self.seeds = [derive_seed(seed, number // seats) if game.has_chance else 0 for number in numbers]
        self.moves = [list(each) for each in self.openings]
        self.states = game.replay(self.moves, self.seeds)
        self.our_seats = np.array(numbers, int) % seats + (our_seat or 0)
        self.returns = np.full((len(numbers), game.num_players), np.nan)
        # Ours: the result of a duel, the return of a cooperative game, and otherwise the lead over the others' mean.
        self.scores = np.full(len(numbers), np.nan)
        self.resigned = np.zeros(len(numbers), bool)

    def _end(self, rows: np.ndarray, returns: np.ndarray) -> None:
        self.returns[rows] = returns + 0.0
        ours = self.returns[rows, self.our_seats[rows]]
        if self.game.is_cooperative:
            self.scores[rows] = self.returns[rows].mean(1)
        elif self.game.is_duel:
            self.scores[rows] = ours
        else:
            self.scores[rows] = (ours[:, None] - returns).sum(1) / (self.game.num_players - 1)

    def play(self, ours: Side, theirs: Side) -> Iterator[dict[str, Any]]:
        """Yields each round's positions and moves, once the scores of the games that it has ended are known."""
        game, rows = self.game, np.arange(len(self.states))
        seen = game.look(self.states)
        while len(rows):
            actions = np.empty(len(rows), np.int64)
            our_turn = (seen.mover == self.our_seats[rows]) | game.is_cooperative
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
            self._end(rows[~seen.ongoing], seen.returns()[~seen.ongoing])
            rows, seen = rows[seen.ongoing], seen.rows(seen.ongoing)
            yield made

    def _turn(self, rows: np.ndarray, seen: Positions) -> Turn:
        moves, numbers = [self.moves[row] for row in rows], [self.numbers[row] for row in rows]
        return Turn(self.game, self.states[rows], seen, moves, numbers)
