"""What the jobs on Go networks share."""

from typing import TYPE_CHECKING, Any

from framework.config.options import Options
from framework.tasks.go.options import GoRunOptions
from framework.tasks.task import Task, Values

if TYPE_CHECKING:
    from bundles import Bundle


class GoTask(Task):
    options_class = GoRunOptions

    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        return self.new_agent(opt).bundle

    def criteria(self, opt: Options, models: Values) -> Any:
        from bundles.go.policy import default_crits

        networks = [model["blueprint"]["network"] for key, model in models.items() if key.startswith("policy")]
        return default_crits(opt) if any(network.startswith("go.") for network in networks) else None


def new_bundle(opt: Options) -> "Bundle":
    from bundles import Bundle
    from bundles.go import build_policy_model

    model, crits = build_policy_model(opt)
    return Bundle({",".join(crits): model}, crits)
