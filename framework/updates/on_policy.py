"""What the rules on fresh rollouts share."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from bundles.control import Networks
from framework.buffers.rollout import flatten_time
from framework.config.experience import RolloutOptions
from framework.config.flags import Trait, flag
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.learning.normalization import normalized_rewards
from framework.learning.optimizers import CriticOptions
from framework.updates.returns import gae
from framework.updates.rule import Rule, Sample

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
class AdvantageOptions(CriticOptions, EntropyOptions, RolloutOptions):
    """The critic."""

    value_weight: float = flag(0.5, "of the value's squared error in the loss", ge=0)
    gae_lambda: float = flag(0.95, "λ of generalized advantage estimation; 1 gives n-step returns", ge=0, le=1)
    shared_model: bool = flag(False, "build one network for both policy and value", Trait.NETWORK)
    normalize_reward: bool = flag(False, "divide rewards by the running spread of the discounted return")


def policy_and_value(networks: Networks, opt: Options) -> dict[str, nn.Module]:
    if view(opt, AdvantageOptions).shared_model:
        return {"policy,value": networks.stochastic_policy(with_value=True)}
    return {"policy": networks.stochastic_policy(), "value": networks.value()}


def check_on_policy(rule: Rule[Any], *names: str) -> None:
    rule.require(*names)
    opt, bundle = rule.run, rule.bundle
    if opt.sampling != "random":
        raise UsageError(f"--optim {opt.optim} learns from its policy's own draws, so it needs --sampling random")
    if view(rule.actor.opt, CriticOptions).critic_alpha is not None and bundle.key_of("policy") == bundle.key_of(
        "value"
    ):
        raise UsageError("--critic_alpha needs a value model of its own, but this one is shared with the policy")


def rows_of(rule: Rule[Any], sample: Sample) -> dict[str, Any]:
    """What a policy's loss needs of a rollout, one row a step, with actions in the networks' units."""
    if sample["r"].ndim != 2:
        raise UsageError(
            f"--optim {rule.run.optim} takes rollouts [time, environments], but r is {list(sample['r'].shape)}"
        )
    return flatten_time({"s": sample["s"], "a": rule.actor.codec.encode(sample["a"]), "mask": sample.get("mask")})


def policy_and_values(rule: Rule[Any], rows: dict[str, Any]) -> tuple[Any, Tensor]:
    outputs = rule.bundle(rows["s"], "policy", "value")
    return rule.actor.distribution(outputs["policy"], rows["mask"]), outputs["value"]


def advantages(rule: Rule[AdvantageOptions], sample: Sample, values: Tensor) -> Tensor:
    """One a row, given the detached value of each row."""
    opt, r = rule.opt, scaled_rewards(rule, sample)
    with rule.bundle.inference():
        next_values = rule.bundle.output("value", flatten_time(sample["s_next"])).view_as(r)
    ends = sample["terminated"], sample["truncated"]
    return gae(r, *ends, values.view_as(r), next_values, opt.gamma, opt.gae_lambda).flatten()


def scaled_rewards(rule: Rule[AdvantageOptions], sample: Sample) -> Tensor:
    return (
        normalized_rewards(rule.learner, sample, rule.opt.gamma) if rule.opt.normalize_reward else sample["r"].float()
    )
