"""Random first moves, with which games between the same players come to differ."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from forward_models.games.base import BatchedGame, Positions, random_actions

Logits = Callable[[np.ndarray, Positions], np.ndarray]  # of the moves in these states; -inf rules one out
DRAWN_AT_ONCE = 64  # a fixed number, so that a longer match begins with the games of a shorter one
HOTTEST = 4.0  # the temperature at which a policy that still gives no new opening is taken to have no more


class Start(NamedTuple):
    seed: int
    moves: list[int]


def random_openings(
    game: BatchedGame,
    lengths: np.ndarray,
    random: np.random.Generator,
    logits: Logits | None = None,
    starts: Sequence[Start] | None = None,
) -> tuple[np.ndarray, list[list[int]]]:
    """The states after so many more moves, and all moves. New ones are uniform without `logits`, and end no game."""
    starts = [Start(0, []) for _ in lengths] if starts is None else starts
    moves = [list(start.moves) for start in starts]
    states = game.replay(moves, [start.seed for start in starts])
    rows, lengths = np.flatnonzero(lengths), lengths + np.array(list(map(len, moves)), int)
    seen = game.look(states[rows])
    while len(rows):
        if logits is None:
            actions = random_actions(seen.legal, random)
        else:
            scores = np.maximum(logits(states[rows], seen) + random.gumbel(size=seen.legal.shape), -1e30)
            actions = np.where(seen.legal, scores, -np.inf).argmax(1)
        seen = game.look(following := game.step(states[rows], actions))
        states[rows[seen.ongoing]] = following[seen.ongoing]
        for row, action in zip(rows[seen.ongoing].tolist(), actions[seen.ongoing].tolist(), strict=True):
            moves[row].append(action)
        more = seen.ongoing & (lengths[rows] > [len(moves[row]) for row in rows])
        rows, seen = rows[more], seen.rows(more)
    return states, moves


class Openings:
    """Distinct openings, drawn when they are first needed. They repeat once the game has no more.

    Two are the same if `identity` gives the same for their moves.
    """

    def __init__(
        self,
        game: BatchedGame,
        length: int,
        seed: int,
        logits: Logits | None = None,
        identity: Callable[[list[int]], Hashable] = tuple,
    ) -> None:
        self._game, self._logits, self._identity = game, logits, identity
        self._lengths, self._random = np.full(DRAWN_AT_ONCE, length), np.random.default_rng(seed)
        self._seen: set[Hashable] = set()
        self._drawn: list[list[int]] = []
        self._temperature, self._drawing = 1.0, threading.Lock()

    def __call__(self, number: int) -> list[int]:
        if not self._lengths.any():
            return []
        with self._drawing:
            while number >= len(self._drawn) and self._temperature <= HOTTEST:
                if not self._draw():
                    self._temperature += 0.5 if self._logits else HOTTEST
            return list(self._drawn[number % len(self._drawn)])

    def _draw(self) -> bool:
        """Whether any was new."""
        policy, before = self._logits, len(self._drawn)
        logits = None if policy is None else lambda states, seen: policy(states, seen) / self._temperature
        for moves in random_openings(self._game, self._lengths, self._random, logits)[1]:
            if (identity := self._identity(moves)) not in self._seen:
                self._seen.add(identity)
                self._drawn.append(moves)
        return len(self._drawn) > before
