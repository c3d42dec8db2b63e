"""Soft actor-critic (Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications")."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact
from framework.config.flags import flag
from framework.config.options import Options, view
from framework.config.rules import PLAIN_BATCHES, CriticOptions, OffPolicyOptions
from framework.config.spaces_to_search import OFF_POLICY, span
from framework.updates.algorithms.ddpg import DDPG
from framework.updates.deferred import distributions, nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles import Bundle
    from bundles.control import Networks


@dataclass
class SACOptions(CriticOptions, OffPolicyOptions):
    """SAC."""

    temperature: float | None = flag(None, "a fixed entropy coefficient; by default it is tuned automatically", ge=0)
    initial_temperature: float = flag(0.03, "the entropy coefficient from which tuning starts", gt=0)
    target_entropy: float | None = flag(
        None, "the entropy that tuning aims at; by default, minus the number of action dimensions"
    )


class SAC(Rule[SACOptions]):
    name = "sac"
    data = Data.ENVIRONMENT | Data.EPISODES
    options = SACOptions
    defaults = DDPG.defaults
    # The usual temperature is in the units of normalized rewards.
    cases = {
        Data.EPISODES: {"return_steps": 1, "tau": 0.01},
        Fact.RAW_REWARDS: {"initial_temperature": 1.0},
        Fact.OWN_RULE: PLAIN_BATCHES | {"initial_temperature": 1.0},
    }
    search_space = OFF_POLICY | {"tau": span(0.002, 0.05), "initial_temperature": span(0.003, 1.0)}
    stream = "replay"
    policy = "exploration:EpsilonGreedy"
    continuous = "SquashedGaussian"
    discrete = False
    target_networks = ("q1", "q2")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.squashed_policy(), "q1": networks.q(), "q2": networks.q()}

    @classmethod
    def complete_bundle(cls, bundle: Bundle, opt: Options) -> None:
        from bundles.blueprints import build

        super().complete_bundle(bundle, opt)
        trains = all(name in bundle for name in ("policy", "q1", "q2"))
        if trains and view(opt, SACOptions).temperature is None and "temperature" not in bundle:
            bundle.add("temperature", temperature := build("control.temperature"))
            nn.init.constant_(temperature.get_parameter("log"), math.log(view(opt, SACOptions).initial_temperature))

    def check(self) -> None:
        self.require("policy", "q1", "q2")

    def _draw(self, s: Any) -> tuple[Tensor, Tensor]:
        """A reparameterized action and its log density. --T shapes acting only."""
        policy = distributions.SquashedGaussian(self.bundle.output("policy", s), 1)
        return policy.squash(policy.gaussian.sample())

    @captured
    def update(self, sample: Sample) -> dict[str, Any]:
        opt, s, s_next = self.opt, sample["s"], sample["s_next"]
        tuned = self.bundle.output("temperature", s) if opt.temperature is None else None
        # A fixed temperature is in the environment's units, and a tuned one in those of the normalized rewards.
        temperature: Any = opt.temperature if tuned is None else off_policy.unscaled(self, tuned.detach())
        with torch.no_grad():
            action, log_prob = self._draw(s_next)
            soft_value = off_policy.min_q(self, ("fix_q1", "fix_q2"), s_next, action) - temperature * log_prob
        metrics = off_policy.fit_critics(self, sample, off_policy.bootstrap(self, sample, soft_value), "q1", "q2")

        action, log_prob = self._draw(s)
        policy_loss = (temperature * log_prob - off_policy.min_q(self, ("q1", "q2"), s, action)).mean()
        self.update_actor(off_policy.scaled(self, policy_loss), lambda: self.actor.with_both_actions(sample), "policy")
        entropy = -log_prob.detach().mean()
        if tuned is not None:
            goal = -action.shape[1] if opt.target_entropy is None else opt.target_entropy
            self.learner.update(tuned.log() * (entropy - goal), "temperature")
        off_policy.update_targets(self)
        return {**metrics, "policy": policy_loss, "entropy": entropy, "temperature": temperature}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return off_policy.min_q(self, ("q1", "q2"), s, off_policy.greedy_action(self, "policy", s))
