"""Proximal policy optimization (Schulman et al. 2017)."""

from collections.abc import Iterator
from operator import itemgetter, methodcaller
from typing import Any

import optree
import torch
from torch import Tensor, nn

from framework.acting.distributions import Gaussian
from framework.buffers.rollout import flatten_time
from framework.capture.hooks import recording
from framework.config.rules import PPOOptions
from framework.errors import UsageError
from framework.updates import on_policy
from framework.updates.losses import clipped_surrogate_loss
from framework.updates.returns import standardize
from framework.updates.rule import Rule, Sample, captured

CHUNK = 4096  # rows that are evaluated at once, so that a large rollout's activations fit in the cache


def _slice(rows: Any, start: int, stop: int) -> Any:
    return optree.tree_map(itemgetter(slice(start, stop)), rows)


def _sequences(r: Tensor, length: int) -> Tensor:
    """[length, sequences]: the rows of a rollout. If `length` does not divide it, the last ones overlap."""
    (steps, envs), device = r.shape, r.device
    starts = torch.arange(0, steps, length, device=device).clamp(max=steps - length)
    times = torch.arange(length, device=device)[:, None] + starts
    return (times[:, :, None] * envs + torch.arange(envs, device=device)).flatten(1)


class PPO(Rule[PPOOptions]):
    options, stream, continuous = PPOOptions, "rollouts", Gaussian
    takes_memory = True

    models = staticmethod(on_policy.policy_and_value)

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy", "value")
        if self.opt.sequence_length != PPOOptions.sequence_length and not self.bundle.recurrent:
            raise UsageError("--sequence_length needs --recurrent, or a recurrent model of your own")

    @on_policy.in_eval_mode
    def update(self, sample: Sample) -> dict[str, Tensor]:
        rows: Any = on_policy.rows_of(self, sample)
        both, size = (rows, flatten_time(sample["s_next"])), len(rows["a"])
        parts = [self._evaluation(*_slice(both, start, start + CHUNK)) for start in range(0, size, CHUNK)]
        rows["log_prob"], entropies, values, next_values = map(torch.cat, zip(*parts, strict=True))
        r = on_policy.scaled_rewards(self, sample)
        rows["advantage"] = on_policy.advantages(self, sample, r, values, next_values)
        rows["return"] = rows["advantage"] + values
        length = min(self.opt.sequence_length, len(r)) if self.bundle.recurrent else 1
        sequences, passes = _sequences(r, length), range(self.opt.ppo_epochs)
        steps = [self._minibatch_step(part, length) for _ in passes for part in self._minibatches(rows, sequences)]
        policy_losses, value_losses, log_ratios = zip(*steps, strict=True)
        log_ratio = torch.cat(log_ratios)
        change = log_ratio.expm1()
        return {
            "policy": torch.stack(policy_losses).mean(),
            "value": torch.stack(value_losses).mean(),
            "entropy": entropies.mean(),
            "kl": (change - log_ratio).mean(),
            "clipped": (change.abs() > self.opt.clip).float().mean(),
        }

    @captured
    def _evaluation(self, rows: Any, s_next: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        with self.bundle.inference():  # the weights are still those that acted
            policy, values, carry = on_policy.policy_and_values(self, rows, 1)
            return policy.log_prob(rows["a"]), policy.entropy(), values, on_policy.next_values(self, s_next, carry)

    def gradient_steps(self, rows: int) -> int:
        return self.opt.ppo_epochs * self._minibatch_count(rows)

    def _minibatch_count(self, rows: int) -> int:
        return -(-rows // self.opt.batchsize)

    def _minibatches(self, rows: Any, sequences: Tensor) -> Iterator[Any]:
        """Of even sizes: a last one of a few steps would be mostly noise."""
        length, size = sequences.shape
        count = min(self._minibatch_count(sequences.numel() * self.learner.group.size), size)
        if count == 1 and length == 1:
            return iter([rows])
        order = torch.randperm(size, device=sequences.device)
        parts = (order[None] if length == 1 else sequences[:, order]).tensor_split(count, 1)
        return (optree.tree_map(methodcaller("index_select", 0, chosen.flatten()), rows) for chosen in parts)

    @captured
    def _minibatch_step(self, rows: Any, length: int) -> tuple[Tensor, Tensor, Tensor]:
        opt = self.opt
        policy, values, _ = on_policy.policy_and_values(self, rows, length)
        log_ratio = policy.log_prob(rows["a"]) - rows["log_prob"]
        advantages = standardize(rows["advantage"]) if opt.normalize_advantages else rows["advantage"]
        policy_loss = clipped_surrogate_loss(log_ratio.exp(), advantages, opt.clip)
        value_loss = nn.functional.mse_loss(values, rows["return"])
        loss = policy_loss.add(value_loss, alpha=opt.value_weight)
        if recording() or opt.entropy_weight:
            loss = loss.sub(policy.entropy().mean(), alpha=opt.entropy_weight)
        self.learner.update(loss, "policy", "value")
        return policy_loss.detach(), value_loss.detach(), log_ratio.detach()
