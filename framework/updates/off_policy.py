"""What the rules on a replay buffer share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bundles.outputs import TARGET
from framework.capture.hooks import live, outside, recording
from framework.updates.returns import td_target
from framework.updates.rule import Rule, Sample


def update_targets(rule: Rule[Any]) -> None:
    """Call this once an update."""
    if recording() and rule.opt.target_interval:
        outside(update_targets, rule)
    elif recording():
        rule.learner.sync_target(rule.opt.tau or 1.0)
        outside(rule.learner.count, "updates")
    elif rule.learner.count("updates") % (rule.opt.target_interval or 1) == 0 and rule.learner.training:
        rule.learner.sync_target(rule.opt.tau or 1.0)


def target_or_self(rule: Rule[Any], name: str) -> str:
    return TARGET + name if TARGET + name in rule.bundle else name


def scaled(rule: Rule[Any], value: Tensor) -> Tensor:
    """Rewards or Q values in the units of the normalized rewards, in which all losses are taken."""
    return value * scaling.factor if (scaling := rule.bundle.reward_scaling).fitted else value


def unscaled(rule: Rule[Any], value: Tensor) -> Tensor:
    """The inverse of `scaled`."""
    return value / scaling.factor if (scaling := rule.bundle.reward_scaling).fitted else value


def bootstrap(rule: Rule[Any], sample: Sample, next_value: Tensor) -> Tensor:
    """The n-step target. A sample without `steps` holds single steps."""
    discount = rule.opt.discount ** sample.get("steps", 1)
    return td_target(sample["r"], sample["terminated"], discount, next_value)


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


def actor_loss(rule: Rule[Any], loss: Tensor, q: Tensor, action: Tensor, sample: Sample) -> tuple[Tensor, Sample]:
    """`loss` in normalized units or, under --bc_weight, as in TD3+BC (Fujimoto and Gu 2021); and its metrics."""
    if not rule.opt.bc_weight:
        return scaled(rule, loss), {}
    distance = nn.functional.mse_loss(action, rule.actor.codec.encode(sample["a"]))
    weight = rule.opt.bc_weight * live(partial(_unfaded_share, rule)) if rule.opt.bc_fade else rule.opt.bc_weight
    return loss / q.detach().abs().mean().clamp(min=1e-6) + weight * distance, {"bc": distance}


def _unfaded_share(rule: Rule[Any]) -> float:
    return max(1 - rule.learner.saved.get("critic_updates", 0) / rule.opt.bc_fade, 0.0)


def fit_critics(rule: Rule[Any], sample: Sample, target: Tensor, *names: str) -> dict[str, Tensor]:
    """One step of each named Q model toward `target`."""
    outputs = rule.bundle(sample["s"], *names, action=rule.actor.codec.encode(sample["a"]))
    target, *estimates = (scaled(rule, value) for value in (target, *(outputs[name] for name in names)))
    first, *others = (critic_loss(rule, nn.functional.mse_loss, sample, each, target) for each in estimates)
    loss = sum(others, first)
    rule.learner.update(loss, *names)
    return {"q": loss / len(names), "mean_q": outputs[names[0]].mean(), **td_errors(rule, target, *estimates)}
