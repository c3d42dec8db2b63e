"""Behaviour cloning (Pomerleau 1988): what `--optim supervised` does with the episodes of an environment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from framework.config.defaults import Data
from framework.config.experience import OfflineOptions, RecordOptions
from framework.config.flags import flag
from framework.config.options import Options, view
from framework.config.spaces_to_search import ON_RECORDS
from framework.errors import UsageError
from framework.updates.deferred import distributions, nn
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks
    from framework.acting.actor import Actor
    from framework.learning.learner import Learner


POLICIES = {"td3": "Deterministic", "sac": "SquashedGaussian", "ppo": "Gaussian"}


@dataclass
class CloningOptions(RecordOptions):
    """Behaviour cloning."""

    clone_for: Literal["td3", "sac", "ppo"] = flag(
        "td3", "with continuous actions, the algorithm that will fine-tune the cloned policy"
    )


class Cloning(Rule[CloningOptions]):
    name = "supervised"
    data = Data.EPISODES
    options = CloningOptions
    cases = {Data.EPISODES: {"total_steps": 512_000, "epoch_size": 128_000, "schedule": "linear"}}
    search_space = ON_RECORDS
    stream = "replay"

    def __init__(self, learner: Learner, actor: Actor) -> None:
        super().__init__(learner, actor)
        actor.continuous = getattr(distributions, POLICIES[self.opt.clone_for])
        # On a log, it has the same estimate as the algorithms that it is compared with.
        self.tests_on_records = not actor.opt.env and bool(view(actor.opt, OfflineOptions).minari)

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        if opt.clone_for == "ppo" or not networks.continuous:
            return {"policy": networks.stochastic_policy()}
        return {"policy": networks.squashed_policy() if opt.clone_for == "sac" else networks.deterministic_policy()}

    def check(self) -> None:
        self.require("policy")
        if not self.actor.codec.bounded and self.opt.clone_for != "ppo":
            raise UsageError(f"--clone_for {self.opt.clone_for} needs actions with finite bounds: use --clone_for ppo")

    def metrics(self) -> dict[str, bool]:
        return {"policy": False} | ({"accuracy": True} if self.actor.codec.discrete else {})

    @captured
    def update(self, sample: Sample) -> dict[str, Tensor]:
        actor = self.actor
        policy = actor.distribution(self.bundle.output("policy", sample["s"]), sample.get("mask"))
        a = actor.codec.encode(sample["a"])
        loss = -policy.log_prob(a).mean() if hasattr(policy, "log_prob") else nn.functional.mse_loss(policy.mode(), a)
        self.update_actor(loss, lambda: actor.with_both_actions(sample) | {"distribution": policy}, "policy")
        return {"policy": loss} | (
            {"accuracy": 100 * (policy.mode() == a).float().mean()} if actor.codec.discrete else {}
        )
