"""What the rules on a replay buffer share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from framework.capture.hooks import outside, recording
from framework.config.experience import NoiseOptions, ReplayOptions
from framework.config.flags import Trait, flag
from framework.learning.optimizers import CriticOptions
from framework.updates.returns import td_target
from framework.updates.rule import Rule, Sample

CONTINUOUS_DEFAULTS = {
    "total_steps": 100_000,
    "epoch_size": 5000,
    "num_forward_models": 4,
    "hidden_sizes": (128, 128),
    "tau": 0.01,
}


@dataclass
class OffPolicyOptions(ReplayOptions):
    """Target networks; giving one of these replaces the default of both."""

    tau: float | None = flag(None, "the coefficient of Polyak averaging", Trait.TARGET, gt=0, le=1)
    target_interval: int | None = flag(None, "periodic updates: the updates between them", Trait.TARGET, gt=0)


@dataclass
class DeterministicOptions(CriticOptions, NoiseOptions, OffPolicyOptions):
    """The flags that DDPG, TD3 and CACLA share."""


def update_targets(rule: Rule[OffPolicyOptions]) -> None:
    """Call this once an update."""
    if recording() and rule.opt.target_interval:
        outside(update_targets, rule)
    elif recording():
        rule.learner.sync_target(rule.opt.tau or 1.0)
        outside(rule.learner.count, "updates")
    elif rule.learner.count("updates") % (rule.opt.target_interval or 1) == 0 and rule.learner.training:
        rule.learner.sync_target(rule.opt.tau or 1.0)


def bootstrap(sample: Sample, gamma: float, next_value: Tensor) -> Tensor:
    """The n-step target. A sample without `steps` holds single steps."""
    return td_target(sample["r"], sample["terminated"], gamma ** sample.get("steps", 1), next_value)


def critic_loss(
    rule: Rule[Any], loss: Callable[..., Tensor], sample: Sample, estimate: Tensor, target: Tensor
) -> Tensor:
    """`loss` is one of nn.functional. Under --prioritized, each row counts by its importance weight."""
    if not (rule.opt.prioritized and "importance_weight" in sample):
        return loss(estimate, target)
    return (sample["importance_weight"] * loss(estimate, target, reduction="none")).mean()


def td_errors(rule: Rule[Any], target: Tensor, *estimates: Tensor) -> dict[str, Tensor]:
    """Under --prioritized, what a rule returns for the sampler: each row's error, as the mean over the critics."""
    if not rule.opt.prioritized:
        return {}
    return {"td_error": (torch.stack(estimates).detach() - target).abs().mean(0)}


def greedy_action(rule: Rule[Any], name: str, s: Any) -> Tensor:
    return rule.actor.distribution(rule.bundle.output(name, s)).mode()


def min_q(rule: Rule[Any], names: tuple[str, str], s: Any, action: Tensor) -> Tensor:
    outputs = rule.bundle(s, *names, action=action)
    return torch.minimum(outputs[names[0]], outputs[names[1]])


def fit_critics(rule: Rule[Any], sample: Sample, target: Tensor, *names: str) -> dict[str, Tensor]:
    """One step of each named Q model toward `target`."""
    outputs = rule.bundle(sample["s"], *names, action=rule.actor.codec.encode(sample["a"]))
    first, *others = (critic_loss(rule, nn.functional.mse_loss, sample, outputs[name], target) for name in names)
    loss = sum(others, first)
    rule.learner.update(loss, *names)
    errors = td_errors(rule, target, *(outputs[name] for name in names))
    return {"q": loss / len(names), "mean_q": outputs[names[0]].mean(), **errors}
