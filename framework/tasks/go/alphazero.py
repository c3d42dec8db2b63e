"""The built-in job for `--game go`, with the planes and the networks of the records."""

from typing import TYPE_CHECKING

from framework.config.games import GameOptions
from framework.config.options import Options
from framework.errors import UsageError
from framework.tasks.games import Games
from framework.tasks.go.options import GoOptions, KomiOptions
from framework.tasks.go.recipes import ALPHAZERO
from framework.tasks.go.task import GoTask, new_bundle, require_pass
from framework.tasks.task import Values

if TYPE_CHECKING:
    from framework.agent import Agent


class GoAlphaZero(GoTask, Games):
    variant = "--game go with "
    groups = (GameOptions, KomiOptions, GoOptions)
    unused = ("actor", "sampling", "nthread", "with_passes", *GoTask.unused)

    def claims(self, values: Values) -> bool:
        return values.get("game") == "go" and super().claims(values)

    def inherited(self, rule: str) -> list[str]:
        """A network without a value head gains one."""
        return [name for name in (*super().inherited(rule), "board_size") if name != "with_value"]

    def defaults(self, rule: str, values: Values, recipe: Values) -> list[Values]:
        return [*super().defaults(rule, values, ALPHAZERO), recipe]

    def wants_ownership(self, values: Values, start: Values, by_command: bool) -> bool:
        return True

    def keeps_ownership(self, by_command: bool) -> bool:
        return True

    def complete(self, opt: Options) -> None:
        if not opt.with_value:
            raise UsageError("--game go requires --with_value, because the search needs a value head")
        super().complete(opt)

    def introduction(self, opt: Options) -> str:
        return super().introduction(opt).replace(" on go ", f" on {opt.board_size}×{opt.board_size} Go ", 1)

    def new_agent(self, opt: Options) -> "Agent":
        from framework.agent import Agent

        require_pass(bundle := new_bundle(opt), opt, "--game go")
        agent, game = Agent(bundle, opt), self.game(opt)
        agent.actor.bind(game.observation_space, game.action_space)
        return agent
