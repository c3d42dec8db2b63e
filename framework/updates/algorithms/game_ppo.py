"""PPO in self-play, with a magnet (Sokota et al. 2023) that follows the policy slowly (Perolat et al. 2022).

Plain policy gradients circle around a mixed equilibrium. The pull toward the policy's own recent past damps that, and
costs nothing once the policy has come to rest. An entropy bonus fades as a move becomes rare, so a log barrier keeps
every move in play, and with it the positions that an opponent could steer toward.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from framework.config.defaults import Data
from framework.config.flags import Trait, flag
from framework.config.spaces_to_search import RATE, span
from framework.updates.algorithms.ppo import PPO, PPOOptions
from framework.updates.deferred import torch
from framework.updates.rule import Sample

if TYPE_CHECKING:
    from torch import Tensor

SLOWING_ROLLOUTS = 200  # a magnet that slows down averages over ever more of the luck of the cards


@dataclass
class GamePPOOptions(PPOOptions):
    """The magnet, which is a slow copy of the policy."""

    magnet_weight: float = flag(0.3, "the coefficient of the KL divergence from the magnet", Trait.TUNING, ge=0)
    magnet_rate: float = flag(
        0.01, "how far the magnet moves toward the policy after a rollout, at first", Trait.TUNING, ge=0, le=1
    )
    barrier_weight: float = flag(
        0.02, "the coefficient of the log barrier, which keeps every move in play", Trait.TUNING, ge=0
    )


class GamePPO(PPO):
    data = Data.POLICY_PLAY
    options = GamePPOOptions
    cases = {
        Data.POLICY_PLAY: {"rollout_length": 16, "batchsize": 1024, "ppo_epochs": 1, "entropy_weight": 0.01},
    }
    search_space = {"alpha": RATE, "entropy_weight": span(1e-3, 0.2), "magnet_weight": span(0.02, 1.0)}
    target_networks = ("policy",)

    @property
    def _magnet(self) -> GamePPOOptions:
        return cast(GamePPOOptions, self.opt)

    def update(self, sample: Sample) -> dict[str, Tensor]:
        metrics = super().update(sample)
        slowing = math.sqrt(1 + (self.learner.count("rollouts") - 1) / SLOWING_ROLLOUTS)
        self.learner.sync_target(self._magnet.magnet_rate / slowing)
        return metrics

    def regularized(self, loss: Tensor, policy: Any, rows: Any) -> Tensor:
        loss = super().regularized(loss, policy, rows)
        loss = loss - self._magnet.barrier_weight * policy.mean_log_prob().mean()
        if not self._magnet.magnet_weight:
            return loss
        with torch.no_grad():
            magnet = self.actor.distribution(self.bundle.output("fix_policy", rows["s"]), rows["mask"])
        return loss + self._magnet.magnet_weight * policy.divergence_from(magnet).mean()
