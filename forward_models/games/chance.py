"""A plain game whose `next_state` takes a generator."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from forward_models.games.luck import DICE, REAL
from forward_models.games.plain import PlainGame, objects, takes


class Lucky(NamedTuple):
    state: Any  # the game's own
    luck: int


class ChanceGame(PlainGame):
    moves_have_chance = True

    def dealt(self, seeds: Sequence[int]) -> np.ndarray:
        return objects(Lucky(*self._deal(seed)) for seed in seeds)

    def _after(self, before: Lucky, action: int, draw: int) -> Lucky:
        luck = DICE.prepare(before.luck, draw)
        return Lucky(self.game.next_state(before.state, action, random=DICE.random), luck)

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return objects(self._after(*move, REAL) for move in zip(states, actions.tolist(), strict=True))

    def imagine(self, states: np.ndarray, actions: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        following, by_chance = [], []
        for state, action, draw in zip(states, actions.tolist(), draws.tolist(), strict=True):
            following.append(self._after(state, action, REAL + 1 + draw))
            by_chance.append(DICE.was_used)
        return objects(following), np.array(by_chance, bool)

    def own_states(self, states: np.ndarray) -> Iterable[Any]:
        return (each.state for each in states)

    def with_luck(self, states: np.ndarray, luck: int) -> np.ndarray:
        return objects(Lucky(each.state, luck) for each in states)

    def from_own_state(self, state: Any) -> np.ndarray:
        return objects([Lucky(super().from_own_state(state)[0], 0)])


def batched(game: Any, is_duel: bool = False) -> PlainGame:
    has_chance = takes(getattr(game, "next_state", None), "random")
    return (ChanceGame if has_chance else PlainGame)(game, is_duel)
