"""The test pass on a game: a match against an earlier snapshot, from which an Elo rating follows.

The starting network has 0. Whenever the player beats the snapshot clearly it takes its place, so the opponent never
becomes too weak to measure against. A cooperative game needs no opponent, since its return says how well it went.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from bundles import Bundle
from bundles.modules import copy_module, freeze
from forward_models.games.openings import Openings
from forward_models.seeds import derive_seed
from framework.acting.search.arena import OPENING_MOVES, Arena, Side, at_random, best_search, searching, seats_in_turn
from framework.acting.search.gumbel import GumbelSearch
from framework.acting.search.ratings import elo_gap, share_of_stakes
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
        if state.out is not None and self._snapshot is None and not self.game.is_cooperative:
            self._snapshot = self._copy()

    def _copy(self, saved: Mapping[str, Any] | None = None) -> Bundle:
        """Of the agent's models, or of those in a checkpoint."""
        bundle = self.agent.bundle
        copy = Bundle({key: copy_module(bundle.models[key]) for key in bundle.trainable}).to(self.agent.device)
        copy.restore(bundle.export(bundle.trainable) if saved is None else saved["models"])
        copy.reward_scaling.load_state_dict((saved or {}).get("reward_scaling") or bundle.reward_scaling.state_dict())
        copy.zero_grad()
        return freeze(copy)

    def metrics(self) -> dict[str, bool]:
        rated = {} if self.game.is_cooperative else {"elo": True, "win_percent": True}
        return rated | ({} if self.game.is_duel else {"return": True}) | {"length": True}

    def _side(self, bundle: Bundle, random: np.random.Generator) -> Side:
        if self.game.hidden:  # its moves are drawn, as it would be read otherwise
            return searching(GumbelSearch(self.game, self.network_of(bundle), 0, random=random))
        return searching(best_search(self.game, self.network_of(bundle), self.game_opt.simulations))

    def _arena(self, games: int, purpose: int) -> tuple[Arena, np.random.Generator]:
        """And a generator for its players."""
        seed, game = derive_seed(self.run.seed, purpose, self.state.step), self.game
        if game.is_cooperative and not (game.has_chance or game.hidden):  # all its games would be the same
            games = min(games, self.group.size)
        games += -games % seats_in_turn(game) if game.num_players > 2 else 0
        openings = Openings(game, OPENING_MOVES if game.needs_openings else 0, seed)
        return Arena(game, self.group.part(games), openings, seed=seed), np.random.default_rng([seed, self.state.rank])

    def batches(self) -> Iterator[Batch]:
        plays_itself = self._snapshot is not None and not self.state.step and not self.game.hidden
        arena, random = self._arena(2 if plays_itself else self.game_opt.episodes, 1)  # one round shows as much
        if self._snapshot is not None:
            opponent, self.note = self._side(self._snapshot, random), f"against epoch {self._epoch}"
        else:
            opponent = at_random(np.random.default_rng(self.run.seed))
            self.note = "" if self.game.is_cooperative else "against random moves"
        for made in arena.play(self._side(self.agent.bundle, random), opponent):
            yield to_device(made, self.agent.device), len(made["a"])
        self._leads = arena.scores
        for row, moves in enumerate(arena.moves):
            if self.game.is_duel:
                self.log("win_percent", 50 * (np.sign(arena.scores[row]) + 1))
            elif self.game.is_cooperative:
                self.log("return", arena.scores[row])
            else:
                self.log("return", arena.returns[row, arena.our_seats[row]])
            self.log("length", len(moves))

    def end_test(self) -> None:
        if not (self.game.is_duel or self.game.is_cooperative):
            self.log("win_percent", Latest(100 * share_of_stakes(np.concatenate(self.group.gather(self._leads)))))
        if self._snapshot is None:
            return
        percent = self.state.test_errs["win_percent"]
        rating = self._rating + elo_gap(percent / 100, self.game_opt.episodes)
        self.log("elo", Latest(rating))
        if percent >= CLEAR_WIN:
            self._snapshot, self._rating, self._epoch = self._copy(), rating, self.state.epoch

    def _scores(self, ours: Bundle, theirs: Bundle, games: int) -> np.ndarray:
        arena, random = self._arena(games, 4)
        for _ in arena.play(self._side(ours, random), self._side(theirs, random)):
            pass
        return np.concatenate(self.group.gather(arena.scores))

    def scores_against(self, saved: Mapping[str, Any], games: int) -> np.ndarray:
        """The agent's leads over the models of a checkpoint, in fresh games that no callback sees."""
        ours, theirs = self.agent.bundle, self._copy(saved)
        if self.game.is_cooperative:
            return self._scores(ours, ours, games // 2) - self._scores(theirs, theirs, games // 2)
        return self._scores(ours, theirs, games)

    def state_dict(self) -> dict[str, Any]:
        saved = {"snapshot": None, "rating": self._rating, "epoch": self._epoch}
        if (snapshot := self._snapshot) is None:
            return saved
        return saved | {"snapshot": snapshot.export(snapshot.models), "scaling": snapshot.reward_scaling.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        models = saved["snapshot"]
        self._snapshot = models and self._copy({"models": models, "reward_scaling": saved.get("scaling")})
        self._rating, self._epoch = saved["rating"], saved["epoch"]
