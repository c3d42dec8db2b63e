"""What the rules on fresh rollouts share."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bundles.control import Networks
from bundles.scaling import moments
from framework.config.flags import Trait, flag
from framework.errors import UsageError
from framework.streams.rollouts import flatten_time
from framework.updates.returns import gae, running_returns
from framework.updates.rule import Rule, Sample

REWARD_CLIP = 10.0
ACTOR_CRITIC_DEFAULTS = {
    "total_steps": 300_000,
    "epoch_size": 15_000,
    "num_forward_models": 16,
    "rollout_length": 16,
    "gae_lambda": 1.0,
    "activation": "tanh",
    "alpha": 2e-3,
    "schedule": "linear",
    "max_grad_norm": 0.5,
    "normalize_obs": True,
    "normalize_reward": True,
}


@dataclass
class EntropyOptions:
    """Entropy."""

    entropy_weight: float = flag(0.0, "of the entropy bonus in the loss")


@dataclass
class AdvantageOptions:
    """The critic."""

    value_weight: float = flag(0.5, "of the value's squared error in the loss", ge=0)
    gae_lambda: float = flag(0.95, "λ of generalized advantage estimation; 1 gives n-step returns", ge=0, le=1)
    shared_model: bool = flag(False, "build one network for both policy and value", Trait.NETWORK)
    normalize_reward: bool = flag(False, "divide rewards by the running spread of the discounted return")


def policy_and_value(networks: Networks, opt: Any) -> dict[str, nn.Module]:
    if opt.shared_model:
        return {"policy,value": networks.stochastic_policy(with_value=True)}
    return {"policy": networks.stochastic_policy(), "value": networks.value()}


def check_on_policy(rule: Rule, *names: str) -> None:
    rule.require(*names)
    opt, bundle = rule.opt, rule.bundle
    if opt.sampling != "random":
        raise UsageError(f"--optim {opt.optim} learns from its policy's own draws, so it needs --sampling random")
    if opt.built_in("critic_alpha") is not None and bundle.key_of("policy") == bundle.key_of("value"):
        raise UsageError("--critic_alpha needs a value model of its own, but this one is shared with the policy")


def rows_of(rule: Rule, sample: Sample) -> dict[str, Any]:
    """What a policy's loss needs of a rollout, one row a step, with actions in the networks' units."""
    if sample["r"].ndim != 2:
        raise UsageError(
            f"--optim {rule.opt.optim} takes rollouts [time, environments], but r is {list(sample['r'].shape)}"
        )
    return flatten_time({"s": sample["s"], "a": rule.agent.actor.units.encode(sample["a"]), "mask": sample.get("mask")})


def policy_and_values(rule: Rule, rows: dict[str, Any]) -> tuple[Any, Tensor]:
    outputs = rule.bundle(rows["s"], "policy", "value")
    return rule.agent.actor.distribution(outputs["policy"], rows["mask"]), outputs["value"]


def advantages(rule: Rule, sample: Sample, values: Tensor) -> Tensor:
    """One a row, given the detached value of each row."""
    opt, r = rule.opt, scaled_rewards(rule, sample)
    with rule.bundle.inference():
        next_values = rule.bundle.output("value", flatten_time(sample["s_next"])).view_as(r)
    ends = sample["terminated"], sample["truncated"]
    return gae(r, *ends, values.view_as(r), next_values, opt.gamma, opt.gae_lambda).flatten()


def _returns_so_far(rule: Rule, r: Tensor, sample: Sample) -> Tensor:
    """Each rollout goes on from the one before it of the same environments. A sample may join those of many actors."""
    ended = sample["terminated"].bool() | sample["truncated"].bool()
    origins = (
        sample["actor_env"][0].tolist() if "actor_env" in sample else [(0, column) for column in range(r.shape[1])]
    )
    starts = [place for place, (_, column) in enumerate(origins) if column == 0]
    parts = []
    for start, ours, ends in zip(starts, r.tensor_split(starts[1:], 1), ended.tensor_split(starts[1:], 1), strict=True):
        key = f"running_return{origins[start][0]}"
        before = rule.saved.get(key)
        before = before if before is not None and before.shape == ours[0].shape else torch.zeros_like(ours[0])
        returns, rule.saved[key] = running_returns(ours, ends, rule.opt.gamma, before)
        parts.append(returns)
    return torch.cat(parts, 1)


def scaled_rewards(rule: Rule, sample: Sample) -> Tensor:
    r = sample["r"].float()
    if not rule.opt.normalize_reward:
        return r
    if rule.agent.training:
        rule.agent.observe("returns", [moments(_returns_so_far(rule, r, sample).flatten())])
    return (r * rule.bundle.reward_scaling.factor).clamp(-REWARD_CLIP, REWARD_CLIP)
