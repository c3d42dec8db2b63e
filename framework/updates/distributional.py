"""The critics' update of XQC, for any rule with twin critics over continuous actions."""

from typing import Any, cast

import optree
import torch
from torch import Tensor, nn

from bundles.control import Networks
from bundles.distributional import DistributionalCritic
from bundles.outputs import TARGET
from framework.config.options import Options, origin_of, view
from framework.config.rules import OffPolicyOptions, TwinOptions
from framework.errors import UsageError
from framework.learning.normalization import observe_rewards
from framework.updates import off_policy
from framework.updates.rule import Rule, Sample

TWINS = ("q1", "q2")
LARGEST_REWARD = 0.3  # that can go on for ever, in normalized units


def twins(networks: Networks, opt: Options) -> dict[str, nn.Module]:
    """The critics that --critic names."""
    if view(opt, TwinOptions).critic == "plain":
        return {name: networks.q() for name in TWINS}
    limit = round(LARGEST_REWARD / min(max(1 - view(opt, OffPolicyOptions).gamma, 0.001), 0.01))
    return {name: networks.distributional_q(limit) for name in TWINS}


def has_atoms(rule: Rule[Any]) -> bool:
    return all(isinstance(rule.bundle.models[rule.bundle.key_of(name)], DistributionalCritic) for name in TWINS)


def check(rule: Rule[Any]) -> None:
    if has_atoms(rule) and not (rule.opt.normalize_reward or rule.bundle.reward_scaling.fitted):
        raise UsageError("--critic xqc needs --normalize_reward, since its values are bounded: use --critic plain")


def follow_rewards(rule: Rule[Any], sample: Sample) -> None:
    """In a user's own loop, no stream keeps the statistics that bring the values within the atoms' reach."""
    has_stream = origin_of(rule.actor.opt).is_running or "warmup_reward" in rule.learner.saved
    if rule.bundle.training and not has_stream:
        observe_rewards(rule.learner, sample["r"] / sample.get("steps", 1))


def fit_critics(rule: Rule[Any], sample: Sample, next_action: Tensor, bonus: Tensor | float = 0.0) -> dict[str, Tensor]:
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
