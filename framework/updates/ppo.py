"""Proximal policy optimization (Schulman et al. 2017)."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import optree
import torch
from torch import Tensor, nn

from framework.flags import flag
from framework.sampling.heads import Gaussian
from framework.sampling.rollouts import Rollouts
from framework.sampling.settings import RolloutOptions
from framework.updates import on_policy
from framework.updates.losses import clipped_surrogate_loss
from framework.updates.returns import standardize
from framework.updates.rule import CriticOptions, Rule, Sample

METRICS = ("policy", "value", "entropy", "kl", "clipped")


@dataclass
class Settings:
    """PPO."""

    batchsize: int = flag(256, "steps in a minibatch", gt=0)
    ppo_epochs: int = flag(10, "passes over each rollout", gt=0)
    clip: float = flag(0.2, "how far the probability ratio may move from 1 and still gain", gt=0)
    normalize_advantages: bool = flag(True, "standardize them in each minibatch")


class PPO(Rule):
    settings = (RolloutOptions, Settings, on_policy.AdvantageOptions, on_policy.EntropyOptions, CriticOptions)
    train_stream, head = Rollouts, Gaussian
    defaults = {
        "total_steps": 200_000,
        "epoch_size": 10_000,
        "num_forward_models": 16,
        "activation": "tanh",
        "alpha": 1e-3,
        "schedule": "linear",
        "max_grad_norm": 0.5,
        "normalize_obs": True,
        "normalize_reward": True,
    }

    models = staticmethod(on_policy.policy_and_value)

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy", "value")

    def update(self, sample: Sample) -> dict[str, Tensor]:
        rows: Any = on_policy.rows_of(self, sample)
        with self.bundle.inference():  # the weights are still those that acted
            policy, values = on_policy.policy_and_values(self, rows)
            rows["log_prob"] = policy.log_prob(rows["a"])
        rows["advantage"] = on_policy.advantages(self, sample, values)
        rows["return"] = rows["advantage"] + values
        # Even minibatches: a last one of a few steps would be mostly noise.
        minibatches = -(-len(values) * self.agent.group.size // self.opt.batchsize)
        results = [
            self._step(optree.tree_map(itemgetter(chosen), rows))
            for _ in range(self.opt.ppo_epochs)
            for chosen in torch.randperm(len(values), device=values.device).tensor_split(minibatches)
        ]
        return dict(zip(METRICS, torch.stack(results).mean(0), strict=True))

    def _step(self, rows: Any) -> Tensor:
        opt = self.opt
        policy, values = on_policy.policy_and_values(self, rows)
        log_ratio = policy.log_prob(rows["a"]) - rows["log_prob"]
        ratio = log_ratio.exp()
        advantages = standardize(rows["advantage"]) if opt.normalize_advantages else rows["advantage"]
        policy_loss = clipped_surrogate_loss(ratio, advantages, opt.clip)
        value_loss = nn.functional.mse_loss(values, rows["return"])
        entropy = policy.entropy().mean()
        loss = policy_loss.add(value_loss, alpha=opt.value_weight)
        self.agent.update(loss - opt.entropy_weight * entropy if opt.entropy_weight else loss, "policy", "value")
        with torch.no_grad():
            change = ratio - 1
            kl, clipped = (change - log_ratio).mean(), (change.abs() > opt.clip).float().mean()
            return torch.stack([policy_loss, value_loss, entropy, kl, clipped])
