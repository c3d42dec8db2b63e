"""Gives a Go network that was trained without a value the head and the input planes for one."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from bundles.blueprints import blueprint

VALUE_PLANES = 2  # they come last
STEM = "trunk.0.weight"


def with_value(model: nn.Module, saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """The saved policy in the form of `model`, if the two differ only by --with_value. Its moves stay as they were."""
    theirs = saved["blueprint"]
    if not theirs or blueprint(model) != {
        **theirs,
        "planes": theirs.get("planes", 0) + VALUE_PLANES,
        "with_value": True,
    }:
        return None
    stem = nn.functional.pad(saved["weights"][STEM], (0, 0, 0, 0, 0, VALUE_PLANES))
    return {**saved, "blueprint": blueprint(model), "weights": {**model.state_dict(), **saved["weights"], STEM: stem}}
