"""The built-in job that fine-tunes a Go network against its earlier selves."""

from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact, Values
from framework.config.experience import ControlOptions, EnvOptions
from framework.config.options import Options
from framework.tasks.go.options import GoOptions, SelfPlayOptions
from framework.tasks.go.recipes import SELF_PLAY
from framework.tasks.go.task import GoTask, new_bundle, require_pass

if TYPE_CHECKING:
    from framework.agent import Agent

FRESH_CRITIC = {"layers": 3, "channels": 24}


class SelfPlay(GoTask):
    name = "self_play"
    title = "--self_play"
    source = "self_play"
    data = Data.OPPONENTS
    groups = (SelfPlayOptions, GoOptions, EnvOptions, ControlOptions)
    usual_rule = "ppo"
    ruled_out = (Fact.CONTINUOUS, Fact.SEVERAL_AGENTS)

    def inherited(self, rule: str) -> list[str]:
        """These rules have no target for the ownership."""
        return [name for name in (*super().inherited(rule), "board_size") if name != "with_ownership"]

    def defaults(self, asked: Values) -> Values:
        return SELF_PLAY

    def describe(self, opt: Options) -> str:
        return f"self-play in {opt.board_size}×{opt.board_size} Go, without search"

    def new_agent(self, opt: Options) -> "Agent":
        from bundles.blueprints import build
        from framework.agent import Agent

        require_pass(bundle := new_bundle(opt), opt, "--self_play")
        bundle.add_target_network("policy")
        if "value" not in bundle and opt.optim != "policy_gradient":
            bundle.add("value", build("go.critic", planes=opt.num_planes, **FRESH_CRITIC))
        return Agent(bundle, opt)

    def callbacks(self, agent: "Agent") -> Any:
        from framework.tasks.go.opponent_pool import OpponentPool

        return OpponentPool(agent)
