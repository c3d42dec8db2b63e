"""The sides of a match: a checkpoint, random moves, or another program."""

from abc import ABC, abstractmethod

import numpy as np

from forward_models.games.base import BatchedGame
from framework.acting.search.arena import Turn
from framework.tasks.games.matches.entrants import RANDOM
from framework.tasks.games.player import Player, generators
from framework.tasks.games.process import EngineProcess


class Contestant(ABC):
    name: str
    games_at_once = 128

    def begin(self, game: BatchedGame) -> None:  # noqa: B027
        """Before new games."""

    @abstractmethod
    def __call__(self, turn: Turn) -> np.ndarray: ...


class Checkpoint(Contestant):
    def __init__(self, player: Player) -> None:
        self.player, self.name = player, player.name
        if player.thinks_long:
            self.games_at_once = 1

    def begin(self, game: BatchedGame) -> None:
        self.player.forget()

    def __call__(self, turn: Turn) -> np.ndarray:
        return self.player.choose(turn)


class RandomMoves(Contestant):
    name = RANDOM

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __call__(self, turn: Turn) -> np.ndarray:
        choices = zip(generators(self._seed, turn), turn.seen.legal, strict=True)
        return np.array([random.choice(np.flatnonzero(legal)) for random, legal in choices])


class Program(Contestant):
    """A game adds its protocol."""

    games_at_once = 1

    def __init__(self, command: str, timeout: float) -> None:
        self.process = EngineProcess(command, timeout)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.process.name

    def close(self) -> None:
        self.process.close()
