"""The built-in job for `--game go`, with the planes and the networks of the records."""

from typing import TYPE_CHECKING

from framework.config.defaults import Fact, Values
from framework.config.games import GameOptions
from framework.config.options import Options
from framework.errors import UsageError
from framework.tasks.games.self_play import Games
from framework.tasks.go.options import GoOptions, KomiOptions
from framework.tasks.go.recipes import ALPHAZERO
from framework.tasks.go.task import GoTask, new_bundle, require_pass

if TYPE_CHECKING:
    from framework.agent import Agent


class GoAlphaZero(GoTask, Games):
    name = "go_game"
    title = "--game go"
    groups = (GameOptions, KomiOptions, GoOptions)
    ruled_out = (Fact.COOPERATIVE,)

    def is_named(self, asked: Values) -> bool:
        return asked.get("game") == "go"

    def inherited(self, rule: str) -> list[str]:
        """A network without a value head gains one."""
        return [name for name in (*super().inherited(rule), "board_size") if name != "with_value"]

    def defaults(self, asked: Values) -> Values:
        return {**super().defaults(asked), **ALPHAZERO}

    def wants_ownership(self, values: Values, start: Values) -> bool:
        return True

    def completed(self, values: Values) -> Values:
        if not values["with_value"]:
            raise UsageError("--game go requires --with_value, because the search needs a value head")
        return super().completed(values)

    def game_title(self, opt: Options) -> str:
        return f"{opt.board_size}×{opt.board_size} Go"

    def new_agent(self, opt: Options) -> "Agent":
        from framework.agent import Agent

        require_pass(bundle := new_bundle(opt), opt, "--game go")
        agent, game = Agent(bundle, opt), self.game(opt)
        agent.actor.bind(game.observation_space, game.action_space)
        return agent
