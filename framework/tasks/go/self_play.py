"""The built-in job that fine-tunes a Go network against its earlier selves."""

from typing import TYPE_CHECKING, Any

from framework.config.experience import ControlOptions, EnvOptions
from framework.config.options import Options
from framework.tasks.go.options import GoOptions, SelfPlayOptions
from framework.tasks.go.recipes import SELF_PLAY
from framework.tasks.go.task import GoTask, new_bundle, require_pass
from framework.tasks.recipes import ON_ENVIRONMENTS
from framework.tasks.task import Values
from framework.updates import rule_entry

if TYPE_CHECKING:
    from framework.agent import Agent

FRESH_CRITIC = {"layers": 3, "channels": 24}


class SelfPlay(GoTask):
    source, explicit, rules = "self_play", True, ("ppo", "policy_gradient", "actor_critic")
    groups = (SelfPlayOptions, GoOptions, EnvOptions, ControlOptions)
    unused = (
        *("env", "env_kwargs", "nprocess", "nthread", "max_episode_steps", "info_keys", "csv", "video", "render"),
        *("record", "normalize_obs", "normalize_reward", "shared_model", "ownership_weight", *GoTask.unused),
        *("recurrent", "sequence_length", "atari", "initial_std"),
    )

    def inherited(self, rule: str) -> list[str]:
        return [*super().inherited(rule), "board_size"]

    def keeps_ownership(self, by_command: bool) -> bool:
        """These rules have no target for it."""
        return False

    def defaults(self, rule: str, values: Values, recipe: Values) -> list[Values]:
        return [ON_ENVIRONMENTS, rule_entry(rule).defaults, SELF_PLAY["any"], SELF_PLAY.get(rule, {}), recipe]

    def introduction(self, opt: Options) -> str:
        start = opt.init_from or "random weights"
        return f"Training {opt.optim} by self-play on {opt.board_size}×{opt.board_size}, from {start}."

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
