"""The critics' update of XQC, for any rule with twin critics over continuous actions."""

from typing import Any, cast

import optree
import torch
from torch import Tensor

from bundles.distributional import DistributionalCritic
from bundles.outputs import TARGET
from framework.config.options import origin_of
from framework.learning.normalization import observe_rewards
from framework.updates import off_policy
from framework.updates.rule import Rule, Sample

TWINS = ("q1", "q2")


def has_atoms(rule: Rule[Any]) -> bool:
    return all(isinstance(rule.bundle.models[rule.bundle.key_of(name)], DistributionalCritic) for name in TWINS)


def follow_rewards(rule: Rule[Any], sample: Sample) -> None:
    """In a user's own loop, no stream keeps the statistics that bring the values within the atoms' reach."""
    has_stream = origin_of(rule.actor.opt).is_running or "warmup_reward" in rule.learner.saved
    if rule.bundle.training and not has_stream:
        observe_rewards(rule.learner, sample["r"] / sample.get("steps", 1))


def fit_critics(rule: Rule[Any], sample: Sample, next_action: Tensor, bonus: Tensor) -> dict[str, Tensor]:
    """One step toward the distribution of the lower target network. `bonus` adds to the next value.

    Both halves of the transitions form one batch, as in CrossQ (Bhatt et al. 2024), or each would be normalized alone.
    """
    bundle, rows = rule.bundle, len(next_action)
    s = optree.tree_map(lambda now, then: torch.cat([now, then]), sample["s"], sample["s_next"])
    action = torch.cat([rule.actor.codec.encode(sample["a"]), next_action])
    seen = [bundle.scaling[name](s) for name in TWINS]
    critics, targets = ([cast(Any, bundle.models[prefix + name]) for name in TWINS] for prefix in ("", TARGET))
    first = critics[0]
    with torch.no_grad():
        one, other = (each.logits(x, action, True)[rows:].softmax(1) for each, x in zip(targets, seen, strict=True))
        is_lower = (one * first.atoms).sum(1, keepdim=True) <= (other * first.atoms).sum(1, keepdim=True)
        discount = torch.where(sample["terminated"].bool(), 0.0, rule.opt.discount ** sample.get("steps", 1))
        start = off_policy.scaled(rule, sample["r"] + discount * bonus)
        goal = first.onto_atoms(start[:, None] + discount[:, None] * first.atoms, one.where(is_lower, other))
    logits = [each.logits(x, action, True, bundle.training)[:rows] for each, x in zip(critics, seen, strict=True)]
    losses = -(goal * (logits[0].log_softmax(1) + logits[1].log_softmax(1))).sum(1)
    is_weighted = rule.opt.prioritized and "importance_weight" in sample
    loss = (losses * sample["importance_weight"] if is_weighted else losses).mean()
    estimates = [first.mean(each.detach()) for each in logits[: 2 if rule.opt.prioritized else 1]]
    rule.learner.update(loss, *TWINS)
    for critic in critics if bundle.training else ():
        critic.project()
    errors = off_policy.td_errors(rule, (goal * first.atoms).sum(1), *estimates)
    return {"q": loss / 2, "mean_q": off_policy.unscaled(rule, estimates[0].mean()), **errors}
