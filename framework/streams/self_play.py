"""Batches from a window of recent self-play, with moves played between them. A sample of the budget is a move."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bundles.games import OTHER_VALUES
from framework.acting.search.gumbel import GumbelSearch
from framework.acting.search.self_play import SelfPlayCollector
from framework.buffers.window import Window
from framework.comm.ranks import say
from framework.config.games import SearchedPlayOptions
from framework.config.options import view
from framework.config.run import DeviceOptions
from framework.io.tensors import to_device
from framework.learning.portions import Portion
from framework.streams import sizes
from framework.streams.games import GameStream
from framework.streams.kept_games import KeptGames
from framework.streams.stream import Batch

# With no opponent, one move changes little of a long game's return. Larger targets make the value learn it finely.
SOLO_VALUE_RMS = 4.0


class SelfPlay(GameStream):
    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        game, peers, opt = self.game, self.state.peers, view(self.state.opt, SearchedPlayOptions)
        games = view(self.state.opt, DeviceOptions).num_forward_models or 1
        self.opt, self._count, self._owed = opt, -(-games // peers), 0.0  # positions that are yet to be trained on
        self._random = np.random.default_rng([self.run.seed, self.state.rank])
        self._search = GumbelSearch(game, self.network, self.game_opt.simulations, random=self._random)
        self.collector = SelfPlayCollector(self._search, self._count, self._random)
        example, capacity, first = self.collector.example(), -(-opt.replay_capacity // peers), game.initial(1)
        # Now, so that a network that does not fit is refused, and the kernels compile before the clock starts.
        GumbelSearch(game, self.network, 1).search(first, game.look(first))
        row = sizes.update_bytes(self.agent, game.observation_shape) + game.look(first).obs.nbytes
        sizes.require(row * len(self.group.part(opt.batchsize)), "batchsize", opt.batchsize)
        sizes.require(self._count * (row + self._search.tree_bytes()), "num_forward_models", games)
        sizes.require(capacity * sum(part.nbytes for part in example.values()), "replay_capacity", opt.replay_capacity)
        self.window, self._kept = Window(capacity, example), KeptGames(game, self.group)

    def batches(self) -> Iterator[Batch]:
        while (self._update_is_due() and not self.state.stopped) or self.epoch_goes_on():
            if self._update_is_due():
                self._owed -= self.opt.batchsize
                yield self._sample(), 0
            else:
                yield None, self._play()

    def _update_is_due(self) -> bool:
        return self._owed >= self.opt.batchsize

    def _sample(self) -> dict[str, Any]:
        rows = self.window.sample(count := len(self.group.part(self.opt.batchsize)), self._random)
        self.portion = Portion.of_rows(count, self.opt.batchsize)
        stored = rows.pop("stored")
        draws = self._random.random(count) if self.game.augments else np.zeros(count)
        s, targets, _ = self.game.augment(stored, {name: rows[name].astype(np.float32) for name in rows}, draws)
        batch = to_device({"s": s, "mask": targets["policy"] > 0, **targets}, self.agent.device)
        if self.game.is_duel:
            return batch
        factor = self.agent.bundle.reward_scaling.factor
        return batch | {name: batch[name] * factor for name in ("value", OTHER_VALUES) if name in batch}

    def _play(self) -> int:
        opt, before = self.opt, self.window.written
        self._search.simulations, self._search.q_scale = self.game_opt.simulations, float(opt.q_scale)
        finished = self.collector.step(opt.opening_moves, opt.td_lambda)
        for game in finished:
            self.window.add(game.rows)
            if not game.is_restart:
                self.log_games(np.array([game.returns]), np.array([len(game.moves)]))
        if not self.game.is_duel:
            to_come = np.concatenate([np.empty(0, np.float32), *(game.to_come.ravel() for game in finished)])
            self.scale_values(to_come / SOLO_VALUE_RMS if self.game.is_cooperative else to_come)
        if opt.keep_games and self.state.out:
            self._kept.add(finished, opt.keep_games, self.state.out, self.state.step)
        added = self.group.total(self.window.written - before)
        if not self.group.total(not self.window.written):  # each rank needs positions of its own
            self._owed += opt.replay_ratio * added
        return self._count * self.group.size

    @property
    def saved_bytes(self) -> int:
        return self.window.used_bytes

    def state_dict(self) -> dict[str, Any]:
        parts = {"games": self.collector.state_dict(), "window": self.window.state_dict()}
        return parts | {"random": self._random.bit_generator.state, "owed": self._owed, "kept": self._kept.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.collector.load_state_dict(saved["games"])
        self.window.load_state_dict(saved["window"])
        self._random.bit_generator.state, self._owed = saved["random"], saved["owed"]
        self._kept.load_state_dict(saved.get("kept", {}))

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        say("The games that were under way restart.")
        self._kept.load_state_dict(shares[0].get("kept", {}))
        self.window.load_shares([share["window"] for share in shares], self.group.rank, self.group.size)
        fresh = np.random.default_rng([self.run.seed, self.state.rank, self.state.samples])
        self._random.bit_generator.state = fresh.bit_generator.state
