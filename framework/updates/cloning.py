"""Behaviour cloning (Pomerleau 1988): what `--optim supervised` does with the episodes of an environment."""

from typing import Any

from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.actor import Actor
from framework.acting.distributions import Deterministic, Gaussian, SquashedGaussian
from framework.config.flags import Trait
from framework.config.options import Options, names_with
from framework.config.rules import CloningOptions
from framework.errors import UsageError
from framework.learning.learner import Learner
from framework.updates.rule import Rule, Sample, captured

POLICIES: dict[str, Any] = {
    "td3": (Networks.deterministic_policy, Deterministic),
    "sac": (Networks.squashed_policy, SquashedGaussian),
    "ppo": (Networks.stochastic_policy, Gaussian),
}


class Cloning(Rule[CloningOptions]):
    options, stream = CloningOptions, "replay"

    def __init__(self, learner: Learner, actor: Actor) -> None:
        super().__init__(learner, actor)
        actor.continuous, self.tests_on_records = POLICIES[self.opt.clone_for][1], not actor.opt.env
        for name in names_with(actor.opt, Trait.OUTPUT):
            if self.tests_on_records and getattr(actor.opt, name):
                raise UsageError(f"--{name} shows episodes, but the data set names no environment: give --env")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": POLICIES[opt.clone_for if networks.continuous else "ppo"][0](networks)}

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
        self.learner.update(loss, "policy")
        return {"policy": loss} | (
            {"accuracy": 100 * (policy.mode() == a).float().mean()} if actor.codec.discrete else {}
        )
