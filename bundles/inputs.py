"""Hands the parts of a batch to a model as the arguments that its `forward` asks for."""

import inspect
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from torch import Tensor, nn

from bundles.errors import BundleError
from bundles.modules import uncompiled

TAKES_THE_DICT = ("batch", "sample")


@lru_cache(64)
def _parameters(kind: type[nn.Module]) -> tuple[list[str], bool, bool]:
    """Their names, and whether it also has `*args` and `**kwargs`."""
    _, *found = inspect.signature(kind.forward).parameters.values()
    kinds = [parameter.kind for parameter in found]
    names = [each.name for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return names, inspect.Parameter.VAR_POSITIONAL in kinds, inspect.Parameter.VAR_KEYWORD in kinds


def arguments_for(model: nn.Module, s: Any) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    kind: Any = type(uncompiled(model))
    names, more_positional, more_named = _parameters(kind)
    if type(s) in (tuple, list) and (1 < len(s) <= len(names) or more_positional):
        return tuple(s), {}
    if not isinstance(s, Mapping):
        return (s,), {}
    tensors = {key: value for key, value in s.items() if isinstance(value, Tensor)}
    if named := {name: s[name] for name in names if name in s} or (more_named and not names and tensors):
        return (), named
    if len(tensors) == 1 and not (names and names[0] in TAKES_THE_DICT):
        return tuple(tensors.values()), {}
    if kind.__module__.startswith("torch.") or len(names) > 1:
        raise BundleError(
            f"{kind.__name__} takes ({', '.join(names)}), but the batch has {', '.join(map(str, s))}: "
            'rename them, or set sample["s"] in forward_model_batch_postprocess'
        )
    return (s,), {}
