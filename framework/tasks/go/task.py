"""What the jobs on Go networks share."""

import re
from collections.abc import Set
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Values
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.go.options import GoRunOptions, KomiOptions
from framework.tasks.go.recipes import KATAGO, KATAGO_SELF_PLAY
from framework.tasks.task import Task

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame


class GoTask(Task):
    options_class: type[Options] = GoRunOptions

    def wants_ownership(self, values: Values, start: Values) -> bool:
        """Whether a built-in residual network gets those heads unasked."""
        return False

    def implied(self, values: Values, decided: Set[str], start: Values) -> Values:
        implied: dict[str, Any] = {}
        if values["model_name"] == KATAGO and self.data is not Data.RECORDS:
            implied |= {**KATAGO_SELF_PLAY, "with_value": True, "with_ownership": True}
        if "with_value" in decided and not values["with_value"]:
            implied["with_ownership"] = False
        elif re.match("resnet[^:]*$", values["model_name"]) and self.wants_ownership(values, start):
            implied |= {"with_value": True, "with_ownership": True}
        elif values["with_ownership"]:
            implied["with_value"] = True
        if values["userank"] and not start.get("userank") and values["recipe"] != "darkforest":
            implied["all_ranks"] = True
        if values["all_ranks"] and "all_ranks" in decided:
            implied["userank"] = True
        return implied

    def completed(self, values: Values) -> Values:
        for flag, needed in (("with_ownership", "with_value"), ("all_ranks", "userank")):
            if values[flag] and not values[needed]:
                raise UsageError(f"--{flag} requires --{needed}")
        return {}

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        return self.new_agent(opt).bundle

    def game_name(self, opt: Options) -> str:
        return "go"

    def game(self, opt: Options) -> "BatchedGame":
        from forward_models.go.features import Features
        from forward_models.go.game import GoGame

        return GoGame(Features.of(opt, opt.board_size), opt.board_size, view(opt, KomiOptions).komi)

    def criteria(self, opt: Options, models: Values) -> Any:
        from bundles.go.policy import default_crits

        networks = [model["blueprint"]["network"] for key, model in models.items() if key.startswith("policy")]
        return default_crits(opt) if any(network.startswith("go.") for network in networks) else None


def new_bundle(opt: Options) -> "Bundle":
    from bundles import Bundle
    from bundles.go import build_policy_model

    model, crits = build_policy_model(opt)
    return Bundle({",".join(crits): model}, crits)


def has_pass(bundle: "Bundle", opt: Options) -> bool:
    import torch

    planes = torch.zeros(1, opt.num_planes, opt.board_size, opt.board_size, device=bundle.reward_scaling.count.device)
    with bundle.inference():
        output = bundle.output("policy", planes)
    return output.numel() != opt.nstep * opt.board_size**2


def require_pass(bundle: "Bundle", opt: Options, who: str) -> None:
    if not has_pass(bundle, opt):
        raise UsageError(f"{who} needs a logit for the pass, which {opt.model_name} lacks")
