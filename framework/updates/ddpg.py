"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

from typing import Any

import torch
from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.distributions import Deterministic
from framework.acting.exploration import EpsilonGreedy
from framework.config.options import Options
from framework.config.rules import DeterministicOptions
from framework.updates import off_policy
from framework.updates.rule import Rule, Sample, captured


class DDPG(Rule[DeterministicOptions]):
    options, stream, policy = DeterministicOptions, "replay", EpsilonGreedy
    continuous, discrete = Deterministic, False
    target_networks = ("policy", "q")

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.deterministic_policy(), "q": networks.q()}

    def check(self) -> None:
        self.require("policy", "q")

    @captured
    def update(self, sample: Sample) -> dict[str, Tensor]:
        s, s_next = sample["s"], sample["s_next"]
        with torch.no_grad():
            next_q = self.bundle.output("fix_q", s_next, off_policy.greedy_action(self, "fix_policy", s_next))
        metrics = off_policy.fit_critics(self, sample, off_policy.bootstrap(self, sample, next_q), "q")
        policy_loss = -self.value(s, None).mean()
        self.learner.update(off_policy.scaled(self, policy_loss), "policy")
        off_policy.update_targets(self)
        return {**metrics, "policy": policy_loss}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return self.bundle.output("q", s, off_policy.greedy_action(self, "policy", s))
