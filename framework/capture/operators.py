"""What a recording must know about torch's operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from bundles.private.recording import declared_arguments
from framework.capture.graph import Layout

# Their numbers depend on the shape of their tensor, if they take one, and not on its values.
_DRAWS = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"}
_DRAWS |= {"normal_", "uniform_", "exponential_", "bernoulli_", "random_"}
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}  # they do not declare their writes


def _name(operator: Any) -> str:
    return operator.overloadpacket.__name__


def is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in operator.tags


def reads_values(operator: Any) -> bool:
    return torch.Tag.data_dependent_output in operator.tags


def shape_follows_values(operator: Any, arguments: Sequence[Any]) -> bool:
    if _name(operator) == "index":
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in arguments[1])
    return torch.Tag.dynamic_output_shape in operator.tags


def written(operator: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """The arguments that it changes."""
    if _name(operator) in _BATCH_NORMS:
        return list(arguments[3:5]) if arguments[5] else []
    return [
        arguments[place] if place < len(arguments) else named.get(declared.name)
        for place, declared in enumerate(declared_arguments(operator))
        if declared.alias_info and declared.alias_info.is_write
    ]


def as_draw(operator: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> Callable[[], Tensor] | None:
    """The same call, as one that needs nothing of the graph."""
    first, *rest = arguments
    if _name(operator) not in _DRAWS or any(isinstance(each, Tensor) for each in (*rest, *named.values())):
        return None
    like = torch.empty_like(Layout.of(first).empty()) if isinstance(first, Tensor) else first
    return lambda: operator(like, *rest, **named)
