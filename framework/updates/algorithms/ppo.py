"""Proximal policy optimization (Schulman et al. 2017)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter, methodcaller
from typing import TYPE_CHECKING, Any

import optree

from framework.capture.hooks import recording
from framework.config.defaults import Data, Fact
from framework.config.flags import Trait, flag
from framework.config.options import Options
from framework.config.rules import AdvantageOptions
from framework.config.spaces_to_search import ON_POLICY
from framework.errors import UsageError
from framework.updates.deferred import losses, nn, on_policy, returns, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


# So much is evaluated at once, so that a large rollout's activations fit in the cache.
CHUNK_ROWS, CHUNK_NUMBERS = 4096, 2**23
KL_MARGIN = 1.5
ESTIMATES = ("log_prob", "value", "advantage", "return")


def _slice(rows: Any, start: int, stop: int) -> Any:
    return optree.tree_map(itemgetter(slice(start, stop)), rows)


def _chunk_rows(s: Any) -> int:
    """A power of two, which divides most rollouts evenly."""
    numbers = sum(leaf.shape[1:].numel() for leaf in optree.tree_leaves(s))
    return min(CHUNK_ROWS, max(CHUNK_NUMBERS >> (numbers - 1).bit_length(), 1))


def _kl(log_ratio: Tensor) -> Tensor:
    return (log_ratio.expm1() - log_ratio).mean()


def _sequences(r: Tensor, length: int) -> Tensor:
    """[length, sequences]: the rows of a rollout. If `length` does not divide it, the last ones overlap."""
    (steps, envs), device = r.shape, r.device
    starts = torch.arange(0, steps, length, device=device).clamp(max=steps - length)
    times = torch.arange(length, device=device)[:, None] + starts
    return (times[:, :, None] * envs + torch.arange(envs, device=device)).flatten(1)


@dataclass
class PPOOptions(AdvantageOptions):
    """PPO."""

    batchsize: int = flag(256, "the minibatch size, in steps", Trait.TUNING, gt=0)
    ppo_epochs: int = flag(10, "the number of passes over each rollout", gt=0)
    clip: float = flag(0.2, "the clip range of the probability ratio", gt=0)
    target_kl: float | None = flag(
        None, "end a rollout's passes once the KL exceeds 1.5 times this", Trait.TUNING, gt=0
    )
    normalize_advantages: bool = flag(True, "standardize the advantages in each minibatch")
    sequence_length: int = flag(
        32, "the steps of backpropagation through time in a recurrent model", gt=0, only=Data.ENVIRONMENT
    )


class PPO(Rule[PPOOptions]):
    name = "ppo"
    data = Data.ENVIRONMENT
    options = PPOOptions
    defaults = {
        "sampling": "random",
        "total_steps": 200_000,
        "epoch_size": 10_000,
        "num_forward_models": 16,
        "activation": "tanh",
        "alpha": 1e-3,
        "schedule": "linear",
        "max_grad_norm": 0.5,
        "gamma": 0.997,
        "normalize_obs": True,
        "normalize_reward": True,
    }
    cases = {
        # Under wide noise, a policy settles for whatever gait survives that noise.
        Fact.CONTINUOUS: {"initial_std": 0.5, "gamma": 0.99, "gae_lambda": 0.92, "rollout_length": 32, "alpha": 7e-4},
        # The other agents' actions are noise in each one's return, and each agent adds its own steps to a rollout.
        Fact.SEVERAL_AGENTS: {"gamma": 0.95, "rollout_length": 32},
    }
    search_space = ON_POLICY | {"gae_lambda": [0.8, 0.9, 0.95, 0.98], "rollout_length": [16, 32, 64, 128, 256]}
    stream = "rollouts"
    continuous = "Gaussian"
    takes_memory = True

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return on_policy.policy_and_value(networks, opt)

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy", "value")
        if self.opt.sequence_length != PPOOptions.sequence_length and not self.bundle.recurrent:
            raise UsageError("--sequence_length needs --recurrent, or a recurrent model of your own")

    def update(self, sample: Sample) -> dict[str, Tensor]:
        with on_policy.as_it_acted(self):
            return self._passes(sample)

    def estimate(self, sample: Sample) -> Sample:
        with on_policy.as_it_acted(self):
            found = self._estimates(sample, on_policy.rows_of(self, sample))
        return sample | {name: part.view_as(sample["r"]) for name, part in found.items()}

    def _estimates(self, sample: Sample, rows: Any) -> dict[str, Tensor]:
        both, size = (rows, on_policy.next_rows(sample)), len(rows["a"])
        chunk = _chunk_rows(rows["s"])
        parts = [self._evaluation(*_slice(both, start, start + chunk)) for start in range(0, size, chunk)]
        log_prob, entropy, value, next_value = map(torch.cat, zip(*parts, strict=True))
        advantage = on_policy.advantages(self, sample, on_policy.scaled_rewards(self, sample), value, next_value)
        return dict(zip(ESTIMATES, (log_prob, value, advantage, advantage + value), strict=True), entropy=entropy)

    def _passes(self, sample: Sample) -> dict[str, Tensor]:
        rows: Any = on_policy.rows_of(self, sample)
        if sample.keys() >= {*ESTIMATES, "entropy"}:  # a callback has asked for them, and may have changed them
            found = {name: sample[name].detach().flatten() for name in (*ESTIMATES, "entropy")}
        else:
            found = self._estimates(sample, rows)
        rows |= {name: found[name] for name in ("log_prob", "advantage", "return")}
        if self.learner.extra_loss:
            rows["steps"] = on_policy.steps_of(self, sample) | found
        length = min(self.opt.sequence_length, len(sample["r"])) if self.bundle.recurrent else 1
        sequences, steps = _sequences(sample["r"], length), []
        for part in (part for _ in range(self.opt.ppo_epochs) for part in self._minibatches(rows, sequences)):
            steps.append(self._minibatch_step(part, length))
            if self.opt.target_kl and self.learner.group.mean(_kl(steps[-1][2]).cpu()) > KL_MARGIN * self.opt.target_kl:
                break
        policy_losses, value_losses, log_ratios = zip(*steps, strict=True)
        log_ratio = torch.cat(log_ratios)
        return {
            "policy": torch.stack(policy_losses).mean(),
            "value": torch.stack(value_losses).mean(),
            "entropy": found["entropy"].mean(),
            "kl": _kl(log_ratio),
            "clipped": (log_ratio.expm1().abs() > self.opt.clip).float().mean(),
            "explained_variance": returns.explained_variance(found["value"], found["return"]),
        }

    def _evaluation(self, rows: Any, s_next: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        # The weights are still those that acted. In another precision, the first ratios would not be 1.
        with self.bundle.inference(), self.bundle.training_precision():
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
        advantages = returns.standardize(rows["advantage"]) if opt.normalize_advantages else rows["advantage"]
        policy_loss = losses.clipped_surrogate_loss(log_ratio.exp(), advantages, opt.clip)
        value_loss = nn.functional.mse_loss(values, rows["return"])
        loss = self.regularized(policy_loss.add(value_loss, alpha=opt.value_weight), policy, rows)
        self.update_actor(loss, lambda: rows["steps"] | {"distribution": policy}, "policy", "value")
        return policy_loss.detach(), value_loss.detach(), log_ratio.detach()

    def regularized(self, loss: Tensor, policy: Any, rows: Any) -> Tensor:
        if recording() or self.opt.entropy_weight:
            return loss.sub(policy.entropy().mean(), alpha=self.opt.entropy_weight)
        return loss
