"""What the jobs on Go networks share."""

from typing import TYPE_CHECKING, Any

from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.go.options import GoRunOptions, KomiOptions
from framework.tasks.task import Task, Values

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame


class GoTask(Task):
    options_class = GoRunOptions

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        return self.new_agent(opt).bundle

    def game(self, opt: Options) -> "BatchedGame":
        from forward_models.go.features import Features
        from forward_models.go.game import GoGame

        if not isinstance(opt, GoRunOptions):
            raise UsageError("this checkpoint is not a network for Go")
        features = Features(opt.feature_type, opt.userank, opt.board_size, opt.with_value)
        return GoGame(features, opt.board_size, view(opt, KomiOptions).komi)

    def criteria(self, opt: Options, models: Values) -> Any:
        from bundles.go.policy import default_crits

        networks = [model["blueprint"]["network"] for key, model in models.items() if key.startswith("policy")]
        return default_crits(opt) if any(network.startswith("go.") for network in networks) else None


def new_bundle(opt: Options) -> "Bundle":
    from bundles import Bundle
    from bundles.go import build_policy_model

    model, crits = build_policy_model(opt)
    return Bundle({",".join(crits): model}, crits)


def require_pass(bundle: "Bundle", opt: Options, who: str) -> None:
    import torch

    planes = torch.zeros(1, opt.num_planes, opt.board_size, opt.board_size, device=bundle.reward_scaling.count.device)
    with bundle.inference():
        output = bundle.output("policy", planes)
    if output.numel() == opt.nstep * opt.board_size**2:
        raise UsageError(f"{who} needs a logit for the pass, which {opt.model_name} lacks")
