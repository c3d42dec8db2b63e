"""Deep Q-learning (Mnih et al. 2015), and its double variant (van Hasselt et al. 2016)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Fact
from framework.config.flags import Trait, flag
from framework.config.options import Options, view
from framework.config.rules import PLAIN_BATCHES, OffPolicyOptions
from framework.config.spaces_to_search import OFF_POLICY
from framework.updates.deferred import nn, off_policy, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


@dataclass
class QOptions(OffPolicyOptions):
    """The default Q network."""

    dueling: bool = flag(True, "use the dueling architecture", Trait.NETWORK)
    layer_norm: bool = flag(True, "add layer normalization to each hidden layer", Trait.NETWORK)


class QLearning(Rule[QOptions]):
    name = "q_learning"
    other_names = ("dqn",)
    data = Data.ENVIRONMENT | Data.EPISODES
    options = QOptions
    defaults = {
        "actor": "q",
        "sampling": "max",
        "total_steps": 100_000,
        "epoch_size": 5000,
        "num_forward_models": 8,
        "hidden_sizes": (128, 128),
        "alpha": 1e-3,
        "schedule": "linear",
        "max_grad_norm": 10.0,
        "opt_interval": 4,
        "return_steps": 4,
        "target_interval": 100,
        "eps_start": 1.0,
        "eps": 0.02,
        "eps_fraction": 0.1,
        "eps_repeat": 32,
        "normalize_obs": True,
        "normalize_reward": True,
        "normalize_interval": 256,
    }
    cases = {
        Data.EPISODES: {"return_steps": 3, "dueling": False, "layer_norm": False},
        Fact.OWN_RULE: PLAIN_BATCHES,
    }
    search_space = OFF_POLICY | {"eps": [0.01, 0.02, 0.05, 0.1], "target_interval": [25, 100, 400]}
    stream = "replay"
    policy = "exploration:EpsilonGreedy"
    target_networks = ("q",)
    is_double = False

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        own = view(opt, QOptions)
        return {"q": networks.q(own.dueling, own.layer_norm)}

    def check(self) -> None:
        self.require("q")

    def _choices(self, name: str, s: Any, mask: Tensor | None = None) -> Any:
        return self.actor.distribution(self.bundle.output(name, s), mask)

    @captured
    def update(self, sample: Sample) -> dict[str, Tensor]:
        s_next, mask_next = sample["s_next"], sample.get("mask_next")
        double = self.is_double
        with self.bundle.inference("q") if double else torch.no_grad():
            targets = self._choices("fix_q", s_next, mask_next)
            picker = self._choices("q", s_next, mask_next) if double else targets
            target = off_policy.bootstrap(self, sample, targets.score(picker.mode()))
        q = self._choices("q", sample["s"]).score(self.actor.codec.encode(sample["a"]))
        estimate, target = off_policy.scaled(self, q), off_policy.scaled(self, target)
        loss = off_policy.critic_loss(self, nn.functional.smooth_l1_loss, sample, estimate, target)
        self.update_actor(loss, lambda: self.actor.with_both_actions(sample), "q")
        metrics = {"q": loss, "mean_q": q.mean(), **off_policy.td_errors(self, target, estimate)}
        off_policy.update_targets(self)  # last, since a compiled graph ends there
        return metrics

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        choices = self._choices("q", s, mask)
        return choices.score(choices.mode())


class DoubleQLearning(QLearning):
    """The online network picks the next action, and the target network only values it."""

    name = "double_q_learning"
    other_names = ("double_dqn",)
    is_double = True
