"""REINFORCE (Williams 1992) on whole episodes, with reward-to-go."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from framework.config.defaults import Data
from framework.config.experience import EpisodeOptions
from framework.config.flags import flag
from framework.config.options import Options
from framework.config.rules import EntropyOptions
from framework.config.spaces_to_search import ON_POLICY, span
from framework.updates.deferred import losses, nn, on_policy, returns
from framework.updates.rule import Rule, Sample

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


@dataclass
class ReinforceOptions(EntropyOptions, EpisodeOptions):
    """REINFORCE."""

    normalize_returns: bool = flag(True, "standardize a batch's returns, which serves as a baseline")


class PolicyGradient(Rule[ReinforceOptions]):
    name = "policy_gradient"
    other_names = ("reinforce",)
    data = Data.ENVIRONMENT | Data.POLICY_PLAY
    options = ReinforceOptions
    defaults = {
        "sampling": "random",
        "total_steps": 300_000,
        "epoch_size": 15_000,
        "num_forward_models": 8,
        "activation": "tanh",
        "alpha": 5e-3,
        "schedule": "linear",
    }
    cases = {Data.POLICY_PLAY: {"batchsize": 512}}
    search_space = ON_POLICY | {"alpha": span(1e-4, 2e-2), "batchsize": [250, 1000, 4000]}
    stream = "episodes"
    continuous = "Gaussian"

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.stochastic_policy()}

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy")

    def update(self, sample: Sample) -> dict[str, Tensor]:
        self.learner.compiler.explain("the update", "each batch of whole episodes has a length of its own")
        opt, rows = self.opt, on_policy.rows_of(self, sample)
        ended = sample["terminated"].bool() | sample["truncated"].bool()
        to_go = returns.discounted_sums(sample["r"].float(), ended, opt.gamma).flatten()
        if opt.normalize_returns:
            to_go = returns.standardize(to_go)
        with on_policy.as_it_acted(self):
            policy = self.actor.distribution(self.bundle.output("policy", rows["s"]), rows["mask"])
            loss = losses.policy_gradient_loss(policy.log_prob(rows["a"]), to_go)
            entropy = policy.entropy().mean()
            more = {"return": to_go, "distribution": policy}
            self.update_actor(
                loss - opt.entropy_weight * entropy, lambda: on_policy.steps_of(self, sample) | more, "policy"
            )
        return {"policy": loss, "entropy": entropy}
