"""Implicit Q-learning (Kostrikov, Nair and Levine 2022). It only ever values actions that are in the data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact
from framework.config.flags import flag
from framework.config.options import Options
from framework.config.rules import PLAIN_BATCHES
from framework.config.spaces_to_search import span
from framework.errors import UsageError
from framework.updates.algorithms.ddpg import DDPG, DeterministicOptions
from framework.updates.deferred import nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles import Bundle
    from bundles.control import Networks

MAX_WEIGHT = 100.0
FIRST_SPREAD = 0.05  # of the advantages, in the units of normalized rewards
LEAST_SPREAD = 1e-5


@dataclass
class IQLOptions(DeterministicOptions):
    """IQL."""

    expectile: float = flag(0.7, "0.5 values the logged behaviour, and nearer 1 the best logged actions", gt=0, lt=1)
    advantage_weight: float = flag(
        2.0, "how much the policy prefers good actions, for advantages of mean size 1; 0 is cloning", ge=0
    )


class IQL(Rule[IQLOptions]):
    name = "iql"
    data = Data.ENVIRONMENT | Data.EPISODES
    options = IQLOptions
    defaults = DDPG.defaults
    cases = {Data.EPISODES: {"schedule": "cosine"}, Fact.OWN_RULE: PLAIN_BATCHES}
    search_space = {"alpha": span(1e-4, 3e-3), "expectile": [0.6, 0.7, 0.8, 0.9], "advantage_weight": span(0.3, 10)}
    stream = "replay"
    policy = "exploration:EpsilonGreedy"
    continuous = "Deterministic"
    target_networks = ("q1", "q2")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        policy = networks.deterministic_policy() if networks.continuous else networks.stochastic_policy()
        return {"policy": policy, "q1": networks.q(), "q2": networks.q(), "value": networks.value()}

    @classmethod
    def complete_bundle(cls, bundle: Bundle, opt: Options) -> None:
        """The `spread` follows the mean size of the advantages, so that one weight suits all tasks."""
        from bundles.blueprints import build

        super().complete_bundle(bundle, opt)
        if all(name in bundle for name in ("policy", "q1", "q2", "value")) and "spread" not in bundle:
            bundle.add("spread", spread := build("control.temperature"))
            nn.init.constant_(spread.get_parameter("log"), math.log(FIRST_SPREAD))

    def check(self) -> None:
        self.require("policy", "q1", "q2", "value")
        if not self.actor.codec.bounded:
            raise UsageError(f"--optim iql needs actions with finite bounds, not {self.actor.action_space}")

    def _q(self, name: str, s: Any, a: Tensor) -> Tensor:
        """In the units of normalized rewards, as `value` is."""
        if self.actor.codec.discrete:
            return off_policy.scaled(self, self.actor.distribution(self.bundle.output(name, s)).score(a))
        return off_policy.scaled(self, self.bundle.output(name, s, a))

    @captured
    def update(self, sample: Sample) -> dict[str, Tensor]:
        opt, bundle, s, a = self.opt, self.bundle, sample["s"], self.actor.codec.encode(sample["a"])
        with torch.no_grad():
            logged_q = torch.minimum(self._q("fix_q1", s, a), self._q("fix_q2", s, a))
            next_value = off_policy.unscaled(self, bundle.output("value", sample["s_next"]))
            target = off_policy.scaled(self, off_policy.bootstrap(self, sample, next_value))

        advantage = logged_q - bundle.output("value", s)
        value_loss = (torch.where(advantage > 0, opt.expectile, 1 - opt.expectile) * advantage.square()).mean()
        estimates = self._q("q1", s, a), self._q("q2", s, a)
        q1_loss, q2_loss = (off_policy.critic_loss(self, nn.functional.mse_loss, sample, q, target) for q in estimates)
        advantage, spread = advantage.detach(), bundle.output("spread", s)
        spread_loss = (advantage.abs().mean() + LEAST_SPREAD) / spread + spread.log()
        self.learner.update(value_loss + q1_loss + q2_loss + spread_loss, "value", "q1", "q2", "spread")

        weight = (opt.advantage_weight * advantage / spread.detach()).clamp(max=math.log(MAX_WEIGHT)).exp()
        policy = self.actor.distribution(bundle.output("policy", s), sample.get("mask"))
        misfit = -policy.log_prob(a) if self.actor.codec.discrete else (policy.mode() - a).square().mean(1)
        policy_loss = (weight * misfit).mean()
        self.update_actor(
            policy_loss, lambda: self.actor.with_both_actions(sample) | {"distribution": policy}, "policy"
        )
        metrics = {"policy": policy_loss, "q": (q1_loss + q2_loss) / 2, "value": value_loss}
        metrics |= {
            "mean_q": off_policy.unscaled(self, logged_q.mean()),
            **off_policy.td_errors(self, target, *estimates),
        }
        off_policy.update_targets(self)
        return metrics
