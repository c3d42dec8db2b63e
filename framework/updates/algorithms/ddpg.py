"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact
from framework.config.experience import NoiseOptions
from framework.config.options import Options
from framework.config.rules import PLAIN_BATCHES, CriticOptions, OffPolicyOptions
from framework.config.spaces_to_search import OFF_POLICY, span
from framework.updates.deferred import nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


@dataclass
class DeterministicOptions(CriticOptions, NoiseOptions, OffPolicyOptions):
    """The flags that DDPG, TD3 and CACLA share."""


class DDPG(Rule[DeterministicOptions]):
    name = "ddpg"
    data = Data.ENVIRONMENT | Data.EPISODES
    options = DeterministicOptions
    defaults = {
        "sampling": "random",
        "total_steps": 100_000,
        "epoch_size": 5000,
        "num_forward_models": 4,
        "hidden_sizes": (128, 128),
        "return_steps": 3,
        "tau": 0.02,
        "eps_start": 1.0,
        "eps": 0.05,  # or a policy that has learned to avoid a risky state would never try it again
        "eps_fraction": 0.1,
        "eps_repeat": 64,
        "normalize_obs": True,
        "normalize_reward": True,
        "normalize_interval": 256,
    }
    cases = {Data.EPISODES: {"return_steps": 1, "tau": 0.01}, Fact.OWN_RULE: PLAIN_BATCHES}
    search_space = OFF_POLICY | {"tau": span(0.002, 0.05), "action_noise": [0.05, 0.1, 0.2, 0.4]}
    stream = "replay"
    policy = "exploration:EpsilonGreedy"
    continuous = "Deterministic"
    discrete = False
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
        self.update_actor(off_policy.scaled(self, policy_loss), lambda: self.actor.with_both_actions(sample), "policy")
        off_policy.update_targets(self)
        return {**metrics, "policy": policy_loss}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return self.bundle.output("q", s, off_policy.greedy_action(self, "policy", s))
