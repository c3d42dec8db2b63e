"""Twin delayed DDPG (Fujimoto et al. 2018), and TD3+BC for recorded data (Fujimoto and Gu 2021)."""

from typing import Any

import torch
from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.distributions import Deterministic
from framework.acting.exploration import EpsilonGreedy
from framework.config.options import Options
from framework.config.rules import TD3Options
from framework.updates import off_policy
from framework.updates.rule import Rule, Sample, captured


class TD3(Rule[TD3Options]):
    options, stream, policy = TD3Options, "replay", EpsilonGreedy
    continuous, discrete = Deterministic, False
    target_networks = ("policy", "q1", "q2")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.deterministic_policy(), "q1": networks.q(), "q2": networks.q()}

    def check(self) -> None:
        self.require("policy", "q1", "q2")

    def update(self, sample: Sample) -> dict[str, Tensor]:
        metrics = self._critic_step(sample)
        if self.learner.count("critic_updates") % self.opt.policy_delay == 0:
            metrics |= self._actor_step(sample["s"], sample["a"])
        return metrics

    @captured
    def _critic_step(self, sample: Sample) -> dict[str, Tensor]:
        opt, s_next = self.opt, sample["s_next"]
        with torch.no_grad():
            action = off_policy.greedy_action(self, "fix_policy", s_next)
            noise = (torch.randn_like(action) * opt.target_noise).clamp(-opt.target_noise_clip, opt.target_noise_clip)
            next_q = off_policy.min_q(self, ("fix_q1", "fix_q2"), s_next, (action + noise).clamp(-1, 1))
        return off_policy.fit_critics(self, sample, off_policy.bootstrap(self, sample, next_q), "q1", "q2")

    @captured
    def _actor_step(self, s: Any, a: Tensor) -> dict[str, Tensor]:
        action = off_policy.greedy_action(self, "policy", s)
        q = self.bundle.output("q1", s, action)
        metrics = {"policy": (loss := -q.mean())}
        if self.opt.bc_weight:
            metrics["bc"] = nn.functional.mse_loss(action, self.actor.codec.encode(a))
            loss = loss / q.detach().abs().mean().clamp(min=1e-6) + self.opt.bc_weight * metrics["bc"]
        self.learner.update(loss if self.opt.bc_weight else off_policy.scaled(self, loss), "policy")
        off_policy.update_targets(self)
        return metrics

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return off_policy.min_q(self, ("q1", "q2"), s, off_policy.greedy_action(self, "policy", s))
