"""The built-in job for self-play with search."""

from functools import cache
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Values
from framework.config.experience import NetworkOptions
from framework.config.games import GameInputOptions, GameOptions
from framework.config.options import Options
from framework.tasks.games.kind import kind_of
from framework.tasks.games.task import GameTask

if TYPE_CHECKING:
    from framework.agent import Agent


class Games(GameTask):
    name = "game"
    title = "a game other than Go"
    source = "game"
    data = Data.GAME
    groups: tuple[type, ...] = (GameOptions, GameInputOptions, NetworkOptions)
    usual_rule = "alphazero"

    def defaults(self, asked: Values) -> Values:
        return {"sampling": "random", **kind_of(asked.get("game")).self_play_defaults}

    def describe(self, opt: Options) -> str:
        return f"self-play in {self.game_title(opt)}, with {opt.simulations} simulations a move"

    def game_title(self, opt: Options) -> str:
        return opt.game or "the script's own game"

    def callbacks(self, agent: "Agent") -> Any:
        game = cache(lambda: self.game(agent.opt))
        return {"forward_model_generator": lambda context, partition: game()}
