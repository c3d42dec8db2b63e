"""Copies a checkpoint's models into another bundle, as --init_from does."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from torch import nn

from bundles import Bundle
from bundles.blueprints import blueprint
from bundles.distributional import DistributionalCritic
from bundles.scaling import Scaling
from framework.errors import UsageError
from framework.learning.optimizers import is_critic

FIT_ANYWHERE = {"temperature", "spread"}  # single numbers, so alone they are no match


def copy_models(
    bundle: Bundle, parts: Mapping[str, Any], names: Sequence[str], options: Mapping[str, Any], source: object
) -> list[str]:
    """The named models, or all that match. It returns their keys."""
    saved = parts["models"] if names else _grown(bundle, parts, options)
    matching = [key for key, model in saved.items() if bundle.fits(key, model)]
    keys = [bundle.key_of(name) for name in names] or matching
    if not set(keys) <= set(matching) or not (names or set(keys) - FIT_ANYWHERE):
        raise UsageError(
            f"no model of {source} ({', '.join(saved)}) matches {', '.join(keys or bundle.models)} in name and shape"
            + "".join(_difference(bundle.models[key], saved[key]) for key in saved if key in bundle.models)
        )
    bundle.restore({key: saved[key] for key in keys})
    for key in set(keys) & set(bundle.trainable):  # new statistics would undo what a model has learned
        cast(Scaling, bundle.scaling[key]).freeze()
    has_value = "value" in bundle and bundle.key_of("value") in keys
    if has_value or any(map(is_critic, keys)):  # a critic has learned in the units of the scaled rewards
        bundle.reward_scaling.load_state_dict(parts["reward_scaling"])
        # Atoms hold only values of a certain size, so their scale must go on following the rewards.
        if not (has_value or any(isinstance(model, DistributionalCritic) for model in bundle.models.values())):
            bundle.reward_scaling.freeze()
    return keys


def _grown(bundle: Bundle, parts: Mapping[str, Any], options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The saved models or, if our policy can be made from theirs by adding heads or input planes, that one."""
    saved = parts["models"]
    if "policy" in bundle and (grow := getattr(bundle.models[key := bundle.key_of("policy")], "grown_from", None)):
        for old in saved:
            if old.startswith("policy") and (grown := grow(options, saved[old], parts["options"])):
                return {key: grown}
    return saved


def _difference(model: nn.Module, saved: Mapping[str, Any]) -> str:
    ours, theirs = blueprint(model) or {}, saved["blueprint"] or {}
    names = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    return "".join(f"; the saved one has {name} {theirs[name]}, not {ours[name]}" for name in names[:1])
