"""The behaviour policy of the off-policy rules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from framework.acting.policy import ActorPolicy, Extras
from framework.capture.hooks import live, recording
from framework.config.experience import EpsilonOptions
from framework.config.options import view


class EpsilonGreedy(ActorPolicy):
    """A share --eps of the actions is uniform. The extra `explored` marks all that differ from the greedy one."""

    _progress = 1.0

    @property
    def eps(self) -> float:
        opt = view(self.actor.opt, EpsilonOptions)
        if opt.eps_start is None or not opt.eps_fraction:
            return opt.eps
        return opt.eps + (opt.eps_start - opt.eps) * max(1 - self._progress / opt.eps_fraction, 0)

    @property
    def sampled_share(self) -> float:
        """Under --sampling random, the share of the actions that is drawn and not greedy."""
        return 1.0

    def anneal(self, progress: float) -> None:
        self._progress = progress

    def metrics(self) -> dict[str, float]:
        return {"eps": self.eps} if self.eps else {}

    def choose(self, distribution: Any, sampling: str) -> tuple[Tensor, Extras]:
        action = greedy = distribution.mode()
        if sampling == "uniform":
            action = self.uniform(distribution)
        elif sampling != "max":
            action = _mix(distribution.sample, greedy, self.sampled_share)
        if not self.sampling and (recording() or self.eps):
            eps = live(lambda: self.eps)
            action = _mix(lambda: self.uniform(distribution), action, eps)
        differs = action != greedy
        return action, {"explored": differs if differs.ndim == 1 else differs.any(1)}


def _mix(sometimes: Callable[[], Tensor], otherwise: Tensor, chance: Tensor | float) -> Tensor:
    if isinstance(chance, Tensor):  # while recording
        coins = torch.rand(len(otherwise), *[1] * (otherwise.ndim - 1), device=otherwise.device)
        return torch.where(coins < chance, sometimes(), otherwise)
    if chance >= 1:
        return sometimes()
    coins = torch.rand(otherwise.shape[0])
    if min(coins.tolist()) >= chance:  # as most steps are
        return otherwise
    chosen = (coins < chance).to(otherwise.device).view(-1, *[1] * (otherwise.ndim - 1))
    return torch.where(chosen, sometimes(), otherwise)
