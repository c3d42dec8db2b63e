"""What the jobs on the networks of `networks.py` share, on records and in self-play."""

from typing import TYPE_CHECKING

from forward_models.games.names import BUILT_IN
from framework.config.defaults import Values
from framework.config.games import GameInputOptions, GameOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.games.options import GameRunOptions
from framework.tasks.task import Task

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame
    from framework.agent import Agent


class GameTask(Task):
    takes_any_game = True
    options_class: type[Options] = GameRunOptions

    def game_name(self, opt: Options) -> str | None:
        return view(opt, GameOptions).game

    def game(self, opt: Options) -> "BatchedGame":
        from forward_models.games.make import as_game

        if not (name := self.game_name(opt)):
            raise UsageError("no game is named: give --game, such as connect_four or module:Class (game= in a script)")
        return as_game(name, view(opt, GameInputOptions).flat_cells)

    def new_agent(self, opt: Options) -> "Agent":
        from framework.tasks.agents import make_agent

        return make_agent(self.game(opt), opt)

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        from forward_models import spaces
        from framework.tasks.games.networks import new_game_bundle

        game = self.game(opt) if self.game_name(opt) in BUILT_IN else None  # the user's own may not be trusted
        observation_space, action_space = map(spaces.rebuild, checkpoint["actor"]["spaces"])
        return new_game_bundle(opt, observation_space, action_space, game)
