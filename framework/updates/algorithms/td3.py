"""Twin delayed DDPG (Fujimoto et al. 2018), and TD3+BC for recorded data (Fujimoto and Gu 2021)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact
from framework.config.flags import flag
from framework.config.options import Options
from framework.config.rules import PLAIN_BATCHES, NearDataOptions, TwinOptions
from framework.updates.algorithms.ddpg import DDPG, DeterministicOptions
from framework.updates.deferred import distributional, nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


@dataclass
class TD3Options(TwinOptions, NearDataOptions, DeterministicOptions):
    """TD3."""

    policy_delay: int = flag(2, "critic updates for each update of the actor and the target networks", gt=0)
    target_noise: float = flag(0.2, "the standard deviation of the noise in target policy smoothing", ge=0)
    target_noise_clip: float = flag(0.5, "the bound on that noise", ge=0)


class TD3(Rule[TD3Options]):
    name = "td3"
    data = Data.ENVIRONMENT | Data.EPISODES
    options = TD3Options
    defaults = {**DDPG.defaults, "critic": "plain"}
    cases = {Data.EPISODES: {"return_steps": 1, "tau": 0.01, "bc_weight": 0.4}, Fact.OWN_RULE: PLAIN_BATCHES}
    search_space = DDPG.search_space
    stream = "replay"
    policy = "exploration:EpsilonGreedy"
    continuous = "Deterministic"
    discrete = False
    target_networks = ("policy", "q1", "q2")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.deterministic_policy(), **distributional.twins(networks, opt)}

    def check(self) -> None:
        self.require("policy", "q1", "q2")
        distributional.check(self)

    def update(self, sample: Sample) -> dict[str, Tensor]:
        if distributional.has_atoms(self):
            distributional.follow_rewards(self, sample)
        if (count := self.learner.count("critic_updates")) == 1:
            self.expect(self._actor_step, sample)
        metrics = self._critic_step(sample)
        if count % self.opt.policy_delay == 0:
            metrics |= self._actor_step(sample)
        return metrics

    @captured
    def _critic_step(self, sample: Sample) -> dict[str, Tensor]:
        opt, s_next = self.opt, sample["s_next"]
        with torch.no_grad():
            action = off_policy.greedy_action(self, "fix_policy", s_next)
            noise = (torch.randn_like(action) * opt.target_noise).clamp(-opt.target_noise_clip, opt.target_noise_clip)
            action = (action + noise).clamp(-1, 1)
        if distributional.has_atoms(self):
            return distributional.fit_critics(self, sample, action)
        with torch.no_grad():
            next_q = off_policy.min_q(self, ("fix_q1", "fix_q2"), s_next, action)
        return off_policy.fit_critics(self, sample, off_policy.bootstrap(self, sample, next_q), "q1", "q2")

    @captured
    def _actor_step(self, sample: Sample) -> dict[str, Tensor]:
        action = off_policy.greedy_action(self, "policy", sample["s"])
        q = self.bundle.output("q1", sample["s"], action)
        loss, metrics = off_policy.actor_loss(self, policy_loss := -q.mean(), q, action, sample)
        self.update_actor(loss, lambda: self.actor.with_both_actions(sample), "policy")
        off_policy.update_targets(self)
        return {"policy": policy_loss, **metrics}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return off_policy.min_q(self, ("q1", "q2"), s, off_policy.greedy_action(self, "policy", s))
