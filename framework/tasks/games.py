"""The built-in job for games of two players."""

from functools import cache
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Values
from framework.config.experience import NetworkOptions
from framework.config.games import GameOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.task import Task

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame
    from framework.agent import Agent


class Games(Task):
    name = "game"
    title = "a game other than Go"
    source = "game"
    data = Data.GAME
    groups: tuple[type, ...] = (GameOptions, NetworkOptions)
    usual_rule = "alphazero"

    def defaults(self, asked: Values) -> Values:
        return {"sampling": "random"}

    def describe(self, opt: Options) -> str:
        return f"self-play in {self.game_title(opt)}, with {opt.simulations} simulations a move"

    def game_title(self, opt: Options) -> str:
        return opt.game or "the script's own game"

    def game(self, opt: Options) -> "BatchedGame":
        from forward_models.games.make import as_game

        return as_game(_game_name(opt), opt.flat_cells)

    def new_agent(self, opt: Options) -> "Agent":
        from framework.tasks.agents import make_agent

        return make_agent(self.game(opt), opt)

    def callbacks(self, agent: "Agent") -> Any:
        game = cache(lambda: self.game(agent.opt))
        return {"forward_model_generator": lambda context, partition: game()}

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        from forward_models import spaces
        from framework.tasks.agents import new_game_bundle

        return new_game_bundle(opt, *map(spaces.rebuild, checkpoint["actor"]["spaces"]))


def _game_name(opt: Options) -> str:
    if not (name := view(opt, GameOptions).game):
        raise UsageError("no game is named: give --game, such as connect_four or module:Class (game= in a script)")
    return name
