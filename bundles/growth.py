"""Gives a trained Go network more heads or input planes. Its outputs stay the same until it is trained further."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from bundles.blueprints import blueprint

HEADS = ("with_value", "with_ownership")
PLANES = {"userank": 9, "all_ranks": 2, "with_value": 2}  # in this order, after those of --feature_type
STEM = "trunk.0.weight"


def _plane_groups(planes: int, options: Mapping[str, Any]) -> list[int]:
    groups = [count * bool(options.get(flag)) for flag, count in PLANES.items()]
    return [planes - sum(groups), *groups]


def grown(
    model: nn.Module, options: Mapping[str, Any], saved: Mapping[str, Any], saved_options: Mapping[str, Any]
) -> dict[str, Any] | None:
    """The saved network in the form of `model`, or None unless that differs only by what it adds."""
    ours, theirs = blueprint(model) or {}, saved["blueprint"] or {}
    heads = {head: True for head in HEADS if ours.get(head)}
    if "planes" not in ours or ours == theirs or ours != {**theirs, **heads, "planes": ours["planes"]}:
        return None
    wanted, had = _plane_groups(ours["planes"], options), _plane_groups(theirs["planes"], saved_options)
    kinds = {str(each.get("feature_type")) for each in (options, saved_options)}
    nested = len(kinds) == 1 or not any(":" in kind for kind in kinds)  # each built-in type begins with the smaller
    if not (nested and all(0 <= old <= new for old, new in zip(had, wanted, strict=True))):
        return None
    parts = zip(saved["weights"][STEM].split(had, 1), wanted, strict=True)
    stem = torch.cat([nn.functional.pad(part, (0, 0, 0, 0, 0, count - part.shape[1])) for part, count in parts], 1)
    return {**saved, "blueprint": ours, "weights": {**model.state_dict(), **saved["weights"], STEM: stem}}
