"""Names what a model returns, by the model's key in its Bundle."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from torch import Tensor

from bundles.errors import BundleError

TARGET = "fix_"  # `fix_q` is the target network of `q`: a frozen copy


@cache
def output_names(key: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in key.split(","))


@cache
def _is_value(name: str) -> bool:
    return name.removeprefix(TARGET).rstrip("0123456789") == "value"


@cache
def is_q(name: str) -> bool:
    return name.removeprefix(TARGET).rstrip("0123456789") == "q"


def _by_name(key: str, result: Any) -> dict[str, Tensor]:
    names = output_names(key)
    if isinstance(result, Mapping):
        logits = result.get("logits") if len(names) == 1 else None  # as Hugging Face's models name theirs
        result = [result.get(name.removeprefix(TARGET), logits) for name in names]
    elif not isinstance(result, tuple | list):
        result = [result]
    if len(result) != len(names) or not all(isinstance(output, Tensor) for output in result):
        raise BundleError(f"model {key!r} must return a tensor for each of {list(names)}, as a tuple or a dict")
    return dict(zip(names, result, strict=True))


def named_outputs(key: str, result: Any, takes_action: bool) -> dict[str, Tensor]:
    names = output_names(key)
    outputs = {names[0]: result} if type(result) is Tensor and len(names) == 1 else _by_name(key, result)
    for name, output in outputs.items():
        # [B, 1] would broadcast against [B] targets and train on nonsense without an error.
        if output.ndim != 1 and (takes_action or _is_value(name)):
            raise BundleError(f"{name!r} must have shape [B], not {list(output.shape)}: end with .squeeze(-1)")
    return outputs
