"""What the rules on a replay memory share."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from framework.config.flags import Trait, flag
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
class TargetOptions:
    """Frozen copies; giving one of these replaces the default of both."""

    tau: float | None = flag(None, "soft updates: the share of the way that a copy moves", Trait.TARGET, gt=0, le=1)
    target_interval: int | None = flag(None, "periodic updates: the updates between them", Trait.TARGET, gt=0)


@dataclass
class NoiseOptions:
    """Exploration noise."""

    action_noise: float = flag(0.1, "its standard deviation, where the bounds of an action are -1 and 1", ge=0)


def update_targets(rule: Rule) -> None:
    """Call this once an update."""
    if rule.agent.count("updates") % (rule.opt.target_interval or 1) == 0 and rule.agent.training:
        rule.agent.sync_target(rule.opt.tau or 1.0)


def bootstrap(sample: Sample, gamma: float, next_value: Tensor) -> Tensor:
    """The n-step target. A sample without `steps` holds single steps."""
    return td_target(sample["r"], sample["terminated"], gamma ** sample.get("steps", 1), next_value)


def greedy_action(rule: Rule, name: str, s: Any) -> Tensor:
    return rule.agent.actor.distribution(rule.bundle.output(name, s)).mode()


def min_q(rule: Rule, names: tuple[str, str], s: Any, action: Tensor) -> Tensor:
    outputs = rule.bundle(s, *names, action=action)
    return torch.minimum(outputs[names[0]], outputs[names[1]])


def fit_critics(rule: Rule, sample: Sample, target: Tensor, *names: str) -> dict[str, Tensor]:
    """One step of each named Q model toward `target`."""
    outputs = rule.bundle(sample["s"], *names, action=rule.agent.actor.units.encode(sample["a"]))
    first, *others = (nn.functional.mse_loss(outputs[name], target) for name in names)
    loss = sum(others, first)
    rule.agent.update(loss, *names)
    return {"q": loss / len(names), "mean_q": outputs[names[0]].mean()}
