"""What the streams on games share: opening the game, and the agent's network as search sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bundles import Bundle
from forward_models.games.make import as_game
from framework.acting.search.network import Network
from framework.config.games import GameInputOptions, GameOptions
from framework.config.options import view
from framework.config.run import DeviceOptions
from framework.learning.normalization import observe_sizes
from framework.streams.environments import facts_of
from framework.streams.stream import Stream


class GameStream(Stream):
    def open(self, make: Callable[[], Any]) -> None:
        self.game_opt = view(self.state.opt, GameOptions)
        self.game = as_game(make(), view(self.state.opt, GameInputOptions).flat_cells, make)
        if self.agent.awaits_spaces:  # it was made without the game
            self.agent.settle(facts_of(self.game, self.state.opt))
        self.agent.actor.bind(self.game.observation_space, self.game.action_space)
        self.network = self.network_of(self.agent.bundle)

    def network_of(self, bundle: Bundle) -> Network:
        actor, bfloat16 = self.agent.actor, view(self.state.opt, DeviceOptions).bfloat16
        return Network(bundle, actor.device, self.game.num_actions, actor.next_logits, bfloat16, self.game.is_duel)

    def scale_values(self, to_come: np.ndarray) -> None:
        """Outside a duel, the value learns in units that follow the returns. All ranks must call this together."""
        observe_sizes(self.agent.learner, torch.from_numpy(to_come.ravel()))

    def log_games(self, returns: np.ndarray, lengths: np.ndarray) -> None:
        """`returns` is [games, players]. Their mean over the players would often be 0, so `result` is player 0's."""
        figure = {"return": returns.mean()} if self.game.is_cooperative else {"result": returns[:, 0].mean()}
        means = {name: float(mean) for name, mean in {"length": lengths.mean(), **figure}.items()}
        self.state.meters[self.state.signature].add(means, len(lengths))
