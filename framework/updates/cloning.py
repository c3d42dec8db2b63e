"""Behaviour cloning (Pomerleau 1988): what `--optim supervised` does with the episodes of an environment."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.distributions import Deterministic, Gaussian, SquashedGaussian
from framework.config.experience import RecordOptions
from framework.config.flags import Trait, flag
from framework.config.options import names_with
from framework.errors import UsageError
from framework.streams.records import TestRecords, TrainRecords
from framework.updates.rule import Rule, Sample

if TYPE_CHECKING:
    from framework.agent import Agent

POLICIES: dict[str, Any] = {
    "td3": (Networks.deterministic_policy, Deterministic),
    "sac": (Networks.squashed_policy, SquashedGaussian),
    "ppo": (Networks.stochastic_policy, Gaussian),
}


@dataclass
class Settings:
    """Cloning."""

    clone_for: Literal["td3", "sac", "ppo"] = flag("td3", "with Box actions, the rule whose kind of policy to clone")


class Cloning(Rule):
    settings = (RecordOptions, Settings)
    train_stream = TrainRecords

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.head = POLICIES[self.opt.clone_for][1]
        if not self.opt.env:
            self.test_stream = TestRecords
            for name in filter(self.opt.built_in, names_with(self.opt, Trait.OUTPUT)):
                raise UsageError(f"--{name} shows episodes, but the data set names no environment: give --env")

    @staticmethod
    def models(networks: Networks, opt: Any) -> dict[str, nn.Module]:
        return {"policy": POLICIES[opt.clone_for if networks.continuous else "ppo"][0](networks)}

    def check(self) -> None:
        self.require("policy")
        if not self.agent.actor.units.bounded and self.opt.clone_for != "ppo":
            raise UsageError(f"--clone_for {self.opt.clone_for} needs actions with finite bounds: use --clone_for ppo")

    def metrics(self) -> dict[str, bool]:
        return {"policy": False} | ({"accuracy": True} if self.agent.actor.units.discrete else {})

    def update(self, sample: Sample) -> dict[str, Tensor]:
        actor = self.agent.actor
        policy = actor.distribution(self.bundle.output("policy", sample["s"]), sample.get("mask"))
        a = actor.units.encode(sample["a"])
        loss = -policy.log_prob(a).mean() if hasattr(policy, "log_prob") else nn.functional.mse_loss(policy.mode(), a)
        self.agent.update(loss, "policy")
        return {"policy": loss} | (
            {"accuracy": 100 * (policy.mode() == a).float().mean()} if actor.units.discrete else {}
        )
