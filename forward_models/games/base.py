"""What search and self-play ask of a game: its rules, applied to many states at once."""

import contextlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from forward_models.protocol import ForwardModelError

MAX_MOVES = 5000
Rows = dict[str, np.ndarray]


class Positions(NamedTuple):
    """A row for each state. Where the game has ended, only `result` means anything."""

    obs: np.ndarray  # float32, as the mover sees it
    legal: np.ndarray  # [states, actions]
    mover: np.ndarray  # 0 or 1
    result: np.ndarray  # for player 0, and NaN while the game goes on

    @property
    def ongoing(self) -> np.ndarray:
        return np.isnan(self.result)


class BatchedGame(ABC):
    """States are the rows of an array, which may be copied freely. No method changes the states that it is given."""

    name: str
    num_actions: int
    observation_shape: tuple[int, ...]
    max_moves = MAX_MOVES  # a game that lasts longer is taken to have no end

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, self.observation_shape)

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    @abstractmethod
    def initial(self, count: int) -> np.ndarray: ...

    @abstractmethod
    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The states after these actions, which must be legal."""

    @abstractmethod
    def look(self, states: np.ndarray) -> Positions: ...

    def allowed(self, states: np.ndarray) -> np.ndarray:
        """What a person may play. `look` may leave out moves that are never worth searching."""
        return self.look(states).legal

    def store(self, states: np.ndarray, obs: np.ndarray) -> np.ndarray:
        """The numbers from which `augment` makes the observation again."""
        return obs

    def final_targets(self, states: np.ndarray) -> Rows:
        """What a network may learn about ended games besides the result, for player 0. Player 1's are the negatives."""
        return {}

    def augment(self, stored: np.ndarray, targets: Rows, random: np.random.Generator) -> tuple[np.ndarray, Rows]:
        """Observations and their targets, such as `policy`, each row under a random one of the game's symmetries."""
        return stored, targets

    @abstractmethod
    def render(self, states: np.ndarray) -> str:
        """The first state, for a person."""

    def action_name(self, states: np.ndarray, action: int) -> str:
        """As a person would type it in the first state."""
        return str(action)

    def after(self, actions: Iterable[int]) -> np.ndarray:
        """The one state that these moves lead to. They are checked."""
        states = self.initial(1)
        for number, given in enumerate(actions, 1):
            if not self.look(states).ongoing[0]:
                raise ForwardModelError(f"move {number} comes after the end of this game of {self.name}")
            action = -1
            with contextlib.suppress(TypeError):
                action = operator.index(given)
            if not (0 <= action < self.num_actions and self.allowed(states)[0, action]):
                raise ForwardModelError(f"move {number}, {given!r}, is not legal in this game of {self.name}")
            states = self.step(states, np.array([action]))
        return states

    def replay(self, games: Sequence[Sequence[int]]) -> np.ndarray:
        """The state after each list of moves, which must be legal."""
        states, lengths = self.initial(len(games)), np.array([len(moves) for moves in games], int)
        for ply in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > ply)
            states[rows] = self.step(states[rows], np.array([games[row][ply] for row in rows.tolist()]))
        return states

    def require_end(self, moves: int) -> None:
        if moves > self.max_moves:
            raise ForwardModelError(
                f"a game of {self.name} has not ended after {self.max_moves:,} moves: "
                "count the moves in the state, and let result() give a draw at some limit"
            )


def random_actions(legal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(legal, random.random(legal.shape), -1).argmax(1)


def random_openings(
    game: BatchedGame, lengths: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, list[list[int]]]:
    """The states after so many uniform moves, and those moves. An opening stops short of ending its game."""
    states, moves = game.initial(len(lengths)), [list[int]() for _ in lengths]
    rows = np.flatnonzero(lengths)
    legal = game.look(states[rows]).legal
    while len(rows):
        actions = random_actions(legal, random)
        seen = game.look(following := game.step(states[rows], actions))
        states[rows[seen.ongoing]] = following[seen.ongoing]
        for row, action in zip(rows[seen.ongoing].tolist(), actions[seen.ongoing].tolist(), strict=True):
            moves[row].append(action)
        more = seen.ongoing & (lengths[rows] > [len(moves[row]) for row in rows])
        rows, legal = rows[more], seen.legal[more]
    return states, moves
