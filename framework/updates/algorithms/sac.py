"""Soft actor-critic (Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications").

By default its critics are those of XQC (Palenicek et al. 2025).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact
from framework.config.flags import flag
from framework.config.options import Options, view
from framework.config.rules import PLAIN_BATCHES, CriticOptions, NearDataOptions, OffPolicyOptions, TwinOptions
from framework.config.spaces_to_search import OFF_POLICY, span
from framework.updates.algorithms.ddpg import DDPG
from framework.updates.deferred import distributional, distributions, nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles import Bundle
    from bundles.control import Networks


@dataclass
class SACOptions(TwinOptions, NearDataOptions, CriticOptions, OffPolicyOptions):
    """SAC."""

    policy_delay: int | None = flag(None, "critic updates for each of the actor; 2, or 1 with plain critics", gt=0)
    temperature: float | None = flag(None, "a fixed entropy coefficient; by default it is tuned automatically", ge=0)
    initial_temperature: float = flag(0.01, "the entropy coefficient from which tuning starts", gt=0)
    target_entropy: float | None = flag(
        None, "the entropy that tuning aims at; by default -0.5 for each action dimension, or -1 with plain critics"
    )


class SAC(Rule[SACOptions]):
    name = "sac"
    data = Data.ENVIRONMENT | Data.EPISODES
    options = SACOptions
    defaults = {
        **DDPG.defaults,
        "hidden_sizes": (128, 128, 128),
        "opt_interval": 2,
        "eps": 0.0,
        "eps_fraction": 0.2,
        "eps_if_sparse": True,
    }
    # The usual temperature is in the units of normalized rewards.
    cases = {
        Data.EPISODES: {"critic": "plain", "return_steps": 1, "tau": 0.01},
        # A reset soon undoes whatever random actions have done, but a return of several steps would count them.
        Fact.SHORT_EPISODES: {"eps_if_sparse": False, "eps_fraction": 0.1, "return_steps": 1},
        Fact.RAW_REWARDS: {"initial_temperature": 1.0, "opt_interval": 1},
        Fact.OWN_RULE: PLAIN_BATCHES | {"critic": "plain", "initial_temperature": 1.0, "opt_interval": 1},
    }
    search_space = OFF_POLICY | {"tau": span(0.002, 0.05), "initial_temperature": span(0.003, 1.0)}
    stream = "replay"
    policy = "exploration:EpsilonGreedy"
    continuous = "SquashedGaussian"
    discrete = False
    target_networks = ("q1", "q2")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.squashed_policy(), **distributional.twins(networks, opt)}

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
        distributional.check(self)

    def _draw(self, s: Any) -> tuple[Tensor, Tensor]:
        """A reparameterized action and its log density. --T shapes acting only."""
        policy = distributions.SquashedGaussian(self.bundle.output("policy", s), 1)
        return policy.squash(policy.gaussian.sample())

    def update(self, sample: Sample) -> dict[str, Any]:
        if has_atoms := distributional.has_atoms(self):
            distributional.follow_rewards(self, sample)
        delay = self.opt.policy_delay or (2 if has_atoms else 1)
        count = self.learner.count("critic_updates")
        if delay == 1:
            return self._both_steps(sample)
        if count == 1:
            self.expect(self._actor_step, sample)
        return self._critic_step(sample) | (self._actor_step(sample) if count % delay == 0 else {})

    @captured
    def _both_steps(self, sample: Sample) -> dict[str, Any]:
        metrics = self._fit_critics(sample) | self._actor_step(sample)
        off_policy.update_targets(self)  # last, since a compiled graph ends there
        return metrics

    @captured
    def _critic_step(self, sample: Sample) -> dict[str, Any]:
        metrics = self._fit_critics(sample)
        off_policy.update_targets(self)
        return metrics

    def _temperature(self, s: Any) -> Any:
        """A fixed one is in the environment's units, and a tuned one in those of the normalized rewards."""
        if self.opt.temperature is not None:
            return self.opt.temperature
        return off_policy.unscaled(self, self.bundle.output("temperature", s).detach())

    def _fit_critics(self, sample: Sample) -> dict[str, Any]:
        s_next = sample["s_next"]
        with torch.no_grad():
            action, log_prob = self._draw(s_next)
            bonus = -self._temperature(s_next) * log_prob
        if distributional.has_atoms(self):
            return distributional.fit_critics(self, sample, action, bonus)
        with torch.no_grad():
            soft_value = off_policy.min_q(self, ("fix_q1", "fix_q2"), s_next, action) + bonus
        return off_policy.fit_critics(self, sample, off_policy.bootstrap(self, sample, soft_value), "q1", "q2")

    @captured
    def _actor_step(self, sample: Sample) -> dict[str, Any]:
        opt, s, temperature = self.opt, sample["s"], self._temperature(sample["s"])
        action, log_prob = self._draw(s)
        q = off_policy.min_q(self, ("q1", "q2"), s, action)
        loss, metrics = off_policy.actor_loss(
            self, policy_loss := (temperature * log_prob - q).mean(), q, action, sample
        )
        self.update_actor(loss, lambda: self.actor.with_both_actions(sample), "policy")
        entropy = -log_prob.detach().mean()
        if opt.temperature is None:
            usual = action.shape[1] * (-0.5 if distributional.has_atoms(self) else -1)
            goal = usual if opt.target_entropy is None else opt.target_entropy
            self.learner.update(self.bundle.output("temperature", s).log() * (entropy - goal), "temperature")
        return {"policy": policy_loss, "entropy": entropy, "temperature": temperature, **metrics}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return off_policy.min_q(self, ("q1", "q2"), s, off_policy.greedy_action(self, "policy", s))
