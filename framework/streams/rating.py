"""The test pass on a game: a match against an earlier snapshot, from which an Elo rating follows.

The starting network has 0. Whenever the player beats the snapshot clearly it takes its place, so the opponent never
becomes too weak to measure against.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from bundles import Bundle
from bundles.modules import copy_module, freeze
from forward_models.games.openings import Openings
from forward_models.seeds import derive_seed
from framework.acting.search.arena import OPENING_MOVES, Arena, Side, at_random, best_search, searching
from framework.acting.search.ratings import elo_gap
from framework.callbacks.state import State
from framework.io.tensors import to_device
from framework.learning.metrics import Latest
from framework.streams.games import GameStream
from framework.streams.stream import Batch

CLEAR_WIN = 65  # percent


class RatedGames(GameStream):
    """Outside a run there is no snapshot, and the opponent plays at random."""

    partition = "test"

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        self._snapshot: Bundle | None = None
        self._rating, self._epoch = 0.0, 0
        self.callbacks.add({"onStart": self._take_first_snapshot})

    def _take_first_snapshot(self, state: State) -> None:
        if state.out is not None and self._snapshot is None:
            self._snapshot = self._copy()

    def _copy(self, models: Mapping[str, Any] | None = None) -> Bundle:
        bundle = self.agent.bundle
        copy = Bundle({key: copy_module(bundle.models[key]) for key in bundle.trainable}).to(self.agent.device)
        copy.restore(bundle.export(bundle.trainable) if models is None else models)
        copy.zero_grad()
        return freeze(copy)

    def metrics(self) -> dict[str, bool]:
        return {"elo": True, "win_percent": True, "length": True}

    def _side(self, bundle: Bundle) -> Side:
        return searching(best_search(self.game, self.network_of(bundle), self.game_opt.simulations))

    def _arena(self, games: int, purpose: int) -> Arena:
        seed = derive_seed(self.run.seed, purpose, self.state.step)
        return Arena(self.game, self.group.part(games), Openings(self.game, OPENING_MOVES, seed))

    def batches(self) -> Iterator[Batch]:
        plays_itself = self._snapshot is not None and not self.state.step  # which one pair of games shows as well
        arena = self._arena(2 if plays_itself else self.game_opt.episodes, 1)
        random = np.random.default_rng(self.run.seed)
        opponent = at_random(random) if self._snapshot is None else self._side(self._snapshot)
        self.note = "against random moves" if self._snapshot is None else f"against epoch {self._epoch}"
        for made in arena.play(self._side(self.agent.bundle), opponent):
            yield to_device(made, self.agent.device), len(made["a"])
        for score, moves in zip(arena.scores, arena.moves, strict=True):
            self.log("win_percent", 50 * (np.sign(score) + 1))
            self.log("length", len(moves))

    def end_test(self) -> None:
        if self._snapshot is None:
            return
        percent = self.state.test_errs["win_percent"]
        rating = self._rating + elo_gap(percent / 100, self.game_opt.episodes)
        self.log("elo", Latest(rating))
        if percent >= CLEAR_WIN:
            self._snapshot, self._rating, self._epoch = self._copy(), rating, self.state.epoch

    def scores_against(self, models: Mapping[str, Any], games: int) -> np.ndarray:
        """The agent's, against the models of a checkpoint, in fresh games that no callback sees."""
        arena = self._arena(games, 4)
        for _ in arena.play(self._side(self.agent.bundle), self._side(self._copy(models))):
            pass
        return np.concatenate(self.group.gather(arena.scores))

    def state_dict(self) -> dict[str, Any]:
        models = None if self._snapshot is None else self._snapshot.export(self._snapshot.models)
        return {"snapshot": models, "rating": self._rating, "epoch": self._epoch}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._snapshot = saved["snapshot"] and self._copy(saved["snapshot"])
        self._rating, self._epoch = saved["rating"], saved["epoch"]
