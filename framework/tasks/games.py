"""The built-in job for games of two players."""

from functools import cache
from typing import TYPE_CHECKING, Any

from framework.config.experience import NetworkOptions
from framework.config.games import GameOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.task import Task, Values
from framework.updates import rule_entry

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame
    from framework.agent import Agent


class Games(Task):
    source, rules, variant = "game", ("alphazero",), "outside Go, "
    groups: tuple[type, ...] = (GameOptions, NetworkOptions)
    unused: tuple[str, ...] = ("actor", "sampling", "nthread", "hidden_sizes", "activation")

    def claims(self, values: Values) -> bool:
        """The rule decides where there is one, since `game` may be a script's own flag."""
        return values["optim"] in self.rules if values.get("optim") else bool(values.get("game"))

    def defaults(self, rule: str, values: Values, recipe: Values) -> list[Values]:
        return [rule_entry(rule).defaults, recipe]

    def introduction(self, opt: Options) -> str:
        start = f", from {opt.init_from}" if opt.init_from else ""
        return f"Training {opt.optim} on {_game_name(opt)} with {opt.simulations} simulations a move{start}."

    def game(self, opt: Options) -> "BatchedGame":
        from forward_models.games.make import as_game

        return as_game(_game_name(opt))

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
