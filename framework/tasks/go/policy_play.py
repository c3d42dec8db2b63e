"""The built-in job for `--game go` without search."""

from typing import TYPE_CHECKING

from framework.config.defaults import Values
from framework.config.games import GameOptions
from framework.config.options import Options
from framework.tasks.games.policy_play import PolicyGames
from framework.tasks.go.options import GoOptions, KomiOptions
from framework.tasks.go.recipes import POLICY_PLAY
from framework.tasks.go.task import GoTask, new_bundle, require_pass

if TYPE_CHECKING:
    from framework.agent import Agent

FRESH_CRITIC = {"layers": 3, "channels": 24}


class GoPolicyGames(GoTask, PolicyGames):
    name = "go_policy"
    title = "--game go without search"
    groups = (GameOptions, KomiOptions, GoOptions)

    def is_named(self, asked: Values) -> bool:
        return asked.get("game") == "go" and super().is_named(asked)

    def inherited(self, rule: str) -> list[str]:
        """These rules have no target for the ownership."""
        return [name for name in (*super().inherited(rule), "board_size") if name != "with_ownership"]

    def defaults(self, asked: Values) -> Values:
        return {**super().defaults(asked), **POLICY_PLAY}

    def game_title(self, opt: Options) -> str:
        return f"{opt.board_size}×{opt.board_size} Go"

    def new_agent(self, opt: Options) -> "Agent":
        from bundles.blueprints import build
        from framework.agent import Agent

        require_pass(bundle := new_bundle(opt), opt, "--game go")
        if "value" not in bundle and opt.optim != "policy_gradient":
            bundle.add("value", build("go.critic", planes=opt.num_planes, **FRESH_CRITIC))
        agent, game = Agent(bundle, opt), self.game(opt)
        agent.actor.bind(game.observation_space, game.action_space)
        return agent
