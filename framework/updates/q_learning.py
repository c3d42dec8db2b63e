"""Deep Q-learning (Mnih et al. 2015), and its double variant (van Hasselt et al. 2016)."""

from typing import Any

import torch
from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.exploration import EpsilonGreedy
from framework.config.options import Options, view
from framework.config.rules import QOptions
from framework.updates.off_policy import bootstrap, critic_loss, scaled, td_errors, update_targets
from framework.updates.rule import Rule, Sample, captured


class QLearning(Rule[QOptions]):
    """Serves both names, which differ in one thing: the model that picks the next action."""

    options, stream, policy = QOptions, "replay", EpsilonGreedy
    target_networks = ("q",)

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
        double = self.run.optim == "double_q_learning"
        with self.bundle.inference("q") if double else torch.no_grad():
            targets = self._choices("fix_q", s_next, mask_next)
            picker = self._choices("q", s_next, mask_next) if double else targets
            target = bootstrap(self, sample, targets.score(picker.mode()))
        q = self._choices("q", sample["s"]).score(self.actor.codec.encode(sample["a"]))
        estimate, target = scaled(self, q), scaled(self, target)
        loss = critic_loss(self, nn.functional.smooth_l1_loss, sample, estimate, target)
        self.learner.update(loss, "q")
        metrics = {"q": loss, "mean_q": q.mean(), **td_errors(self, target, estimate)}
        update_targets(self)  # last, since a compiled graph ends there
        return metrics

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        choices = self._choices("q", s, mask)
        return choices.score(choices.mode())
