"""What the rules on fresh rollouts share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import optree
import torch
from torch import Tensor, nn

from bundles.blueprints import blueprint
from bundles.control import Networks
from bundles.fast_paths import EvalMode
from bundles.recurrent import Sequences, unroll
from framework.buffers.rollout import flatten_time
from framework.comm.ranks import say
from framework.config.options import Options, view
from framework.config.rules import AdvantageOptions, CriticOptions
from framework.errors import UsageError
from framework.learning.normalization import normalized_rewards
from framework.updates.returns import gae
from framework.updates.rule import Rule, Sample


def policy_and_value(networks: Networks, opt: Options) -> dict[str, nn.Module]:
    own = view(opt, AdvantageOptions)
    policy = networks.stochastic_policy(own.shared_model, own.recurrent, own.initial_std)
    return {"policy,value": policy} if own.shared_model else {"policy": policy, "value": networks.value(own.recurrent)}


def check_on_policy(rule: Rule[Any], *names: str) -> None:
    rule.require(*names)
    opt, bundle = rule.run, rule.bundle
    if opt.sampling != "random":
        raise UsageError(f"--optim {opt.optim} is on-policy, so it needs --sampling random")
    if view(rule.actor.opt, CriticOptions).critic_alpha is not None and bundle.key_of("policy") == bundle.key_of(
        "value"
    ):
        raise UsageError("--critic_alpha needs a value model of its own, but this one is shared with the policy")
    if view(rule.actor.opt, AdvantageOptions).recurrent and not bundle.recurrent:
        raise UsageError("--recurrent is for the default networks; a model of your own needs initial_carry(batch_size)")
    policy = bundle.models[bundle.key_of("policy")]
    kinds = {type(layer).__name__ for layer in policy.modules() if layer.training}
    if not blueprint(policy) and any("Dropout" in name or "BatchNorm" in name for name in kinds):
        say(f"--optim {opt.optim} keeps the policy in eval mode: its dropout is off, and its batch norm is fixed.")


@contextmanager
def as_it_acted(rule: Rule[Any]) -> Iterator[None]:
    """The policy learns in the mode in which it acted: under dropout or batch statistics it would be another policy."""
    policy = rule.bundle.models[rule.bundle.key_of("policy")]
    recurrent = {each: each.dropout for each in policy.modules() if isinstance(each, nn.RNNBase) and each.training}
    with EvalMode(policy, torch.is_grad_enabled()), ExitStack() as restore:
        for layer, dropout in recurrent.items():  # cuDNN has no backward pass in eval mode
            restore.callback(setattr, layer, "dropout", dropout)
            layer.train().dropout = 0.0
        yield


def next_rows(sample: Sample) -> Any:
    return flatten_time(sample["s_next"])


def rows_of(rule: Rule[Any], sample: Sample) -> dict[str, Any]:
    """What a policy's loss needs of a rollout, one row a step, with actions in the networks' units."""
    if sample["r"].ndim != 2:
        raise UsageError(
            f"--optim {rule.run.optim} takes rollouts [time, environments], but r is {list(sample['r'].shape)}"
        )
    rows = {"s": sample["s"], "a": rule.actor.codec.encode(sample["a"]), "mask": sample.get("mask")}
    if rule.bundle.recurrent:
        rows |= {"carry": sample["carry"], "ended": sample["terminated"].bool() | sample["truncated"].bool()}
    return flatten_time(rows)


def steps_of(rule: Rule[Any], sample: Sample) -> Sample:
    """All that a rollout holds for each step, one row a step, for the callback `extra_loss`."""

    def is_by_step(part: Any) -> bool:
        leaves = optree.tree_leaves(part)
        return all(isinstance(leaf, Tensor) and leaf.shape[:2] == sample["r"].shape for leaf in leaves)

    steps = {name: part for name, part in sample.items() if is_by_step(part)}
    return flatten_time(rule.actor.with_both_actions(steps))


def policy_and_values(rule: Rule[Any], rows: dict[str, Any], length: int) -> tuple[Any, Tensor, Any]:
    """Of sequences of so many rows, time first. The third is the value model's carry after each row, if it has one."""
    bundle, outputs, after = rule.bundle, dict[str, Tensor](), {}
    for key in dict.fromkeys(map(bundle.key_of, ("policy", "value"))) if bundle.recurrent else ():
        if key in bundle.recurrent:
            step, sequences = partial(bundle.step, key), Sequences(rows["carry"][key], rows["ended"].view(length, -1))
            in_one = hasattr(bundle.models[key], "takes_sequences")
            found, after[key] = step(rows["s"], sequences) if in_one else unroll(step, rows["s"], sequences)
            outputs |= found
    if missing := [name for name in ("policy", "value") if name not in outputs]:
        outputs |= bundle(rows["s"], *missing)
    return rule.actor.distribution(outputs["policy"], rows["mask"]), outputs["value"], after.get(bundle.key_of("value"))


def next_values(rule: Rule[Any], s_next: Any, carry: Any) -> Tensor:
    with (bundle := rule.bundle).inference():
        if carry is None:
            return bundle.output("value", s_next)
        return bundle.step(bundle.key_of("value"), s_next, carry)[0]["value"]


def advantages(rule: Rule[AdvantageOptions], sample: Sample, r: Tensor, v_t: Tensor, v_tp1: Tensor) -> Tensor:
    """One a row, given the scaled rewards and the detached values before and after each row."""
    ends, opt = (sample["terminated"], sample["truncated"]), rule.opt
    return gae(r, *ends, v_t.view_as(r), v_tp1.view_as(r), opt.gamma, opt.gae_lambda).flatten()


def scaled_rewards(rule: Rule[AdvantageOptions], sample: Sample) -> Tensor:
    if rule.opt.normalize_reward:
        return normalized_rewards(rule.learner, sample, rule.opt.gamma)
    scaling = rule.bundle.reward_scaling  # a value that has learned in other units keeps them
    return sample["r"].float() * scaling.factor if scaling.fitted else sample["r"].float()
