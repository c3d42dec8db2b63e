"""Fits a trained Go network to other heads or more input planes. What it gains does not change its outputs."""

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
    """The saved network in the form of `model`, or None if that differs in more than heads and added planes."""
    ours, theirs = blueprint(model) or {}, saved["blueprint"] or {}
    trunks = [{name: each[name] for name in each.keys() - {*HEADS, "planes"}} for each in (ours, theirs)]
    if "planes" not in ours or ours == theirs or trunks[0] != trunks[1]:
        return None
    wanted, had = _plane_groups(ours["planes"], options), _plane_groups(theirs["planes"], saved_options)
    kinds = {str(each.get("feature_type")) for each in (options, saved_options)}
    nested = len(kinds) == 1 or not any(":" in kind for kind in kinds)  # each built-in type begins with the smaller
    if not (nested and all(0 <= old <= new for old, new in zip(had[:-1], wanted[:-1], strict=True))):
        return None
    # Without the planes of the value, it plays as it would as White with no komi.
    parts = zip(saved["weights"][STEM].split(had, 1), wanted, strict=True)
    stem = torch.cat([nn.functional.pad(part, (0, 0, 0, 0, 0, count - part.shape[1])) for part, count in parts], 1)
    weights = {name: saved["weights"].get(name, fresh) for name, fresh in model.state_dict().items()}
    return {**saved, "blueprint": ours, "weights": weights | {STEM: stem}}
