"""Fits a trained Go network to other heads or more input planes. What it gains does not change its outputs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from bundles.blueprints import blueprint

NESTED = {"complete", "extended", "tactical"}  # feature types, each of which begins with the one before
HEADS = ("with_value", "with_ownership")
PLANES_OF_VALUE = 2
# In this order, after those of --feature_type.
PLANES = {"userank": 9, "all_ranks": 2, "with_rank_gap": 1, "with_value": PLANES_OF_VALUE}


def _plane_groups(planes: int, options: Mapping[str, Any]) -> list[int]:
    groups = [count * bool(options.get(flag)) for flag, count in PLANES.items()]
    return [planes - sum(groups), *groups]


def grown(
    model: Any, options: Mapping[str, Any], saved: Mapping[str, Any], saved_options: Mapping[str, Any]
) -> dict[str, Any] | None:
    """The saved network in the form of `model`, or None if that differs in more than heads and added planes.

    `model.stem_weight` names the weight that reads the added planes.
    """
    ours, theirs = blueprint(model) or {}, saved["blueprint"] or {}
    trunks = [{name: each[name] for name in each.keys() - {*HEADS, "planes"}} for each in (ours, theirs)]
    if "planes" not in ours or ours == theirs or trunks[0] != trunks[1]:
        return None
    fresh, stem = model.state_dict(), model.stem_weight
    wanted = _plane_groups(fresh[stem].shape[1], options)
    had = _plane_groups(saved["weights"][stem].shape[1], saved_options)
    kinds = {str(each.get("feature_type")) for each in (options, saved_options)}
    nested = len(kinds) == 1 or kinds <= NESTED
    if not (nested and all(0 <= old <= new for old, new in zip(had[:-1], wanted[:-1], strict=True))):
        return None
    # Without the planes of the value, it plays as it would as White with no komi.
    parts = zip(saved["weights"][stem].split(had, 1), wanted, strict=True)
    padded = [nn.functional.pad(part.movedim(1, -1), (0, count - part.shape[1])) for part, count in parts]
    weights = {name: saved["weights"].get(name, weight) for name, weight in fresh.items()}
    return {**saved, "blueprint": ours, "weights": weights | {stem: torch.cat(padded, -1).movedim(-1, 1)}}
