"""What the streams on games share: opening the game, and the agent's network as search sees it."""

from collections.abc import Callable
from typing import Any

from bundles import Bundle
from forward_models.games.make import as_game
from framework.acting.search.network import Network
from framework.config.games import GameInputOptions, GameOptions
from framework.config.options import view
from framework.config.run import DeviceOptions
from framework.streams.stream import Stream


class GameStream(Stream):
    def open(self, make: Callable[[], Any]) -> None:
        self.game_opt = view(self.state.opt, GameOptions)
        self.game = as_game(make(), view(self.state.opt, GameInputOptions).flat_cells)
        self.agent.actor.bind(self.game.observation_space, self.game.action_space)
        self.network = self.network_of(self.agent.bundle)

    def network_of(self, bundle: Bundle) -> Network:
        actor, bfloat16 = self.agent.actor, view(self.state.opt, DeviceOptions).bfloat16
        return Network(bundle, actor.device, self.game.num_actions, actor.next_logits, bfloat16)
