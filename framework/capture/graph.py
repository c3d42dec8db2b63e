"""A run of torch operators as Python source, which can be hashed, sent to a compiler or run as it is."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from framework.capture.hooks import Uncapturable

_LITERALS = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format)


class Name(str):
    """Of a tensor in a recording."""

    __slots__ = ()


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)

    def empty(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)


class Line(NamedTuple):
    text: str
    reads: list[Name]
    makes: list[Name]


class Graph(NamedTuple):
    """`source` defines `run`, which takes the `inputs` and returns a list of the `outputs`."""

    source: str
    inputs: list[Name]
    outputs: list[Name]
    size: int  # operators


Typed = tuple[Graph, list[Layout]]  # with the layouts of its inputs


def _text(value: Any) -> str:
    if isinstance(value, Name):
        return value
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if type(value) not in _LITERALS:
        raise Uncapturable(f"it gives an operator a {type(value).__name__}")
    return repr(value)


def names_in(value: Any) -> list[Name]:
    if isinstance(value, list | tuple):
        return [name for each in value for name in names_in(each)]
    return [value] if isinstance(value, Name) else []


def line(operator: Any, arguments: Sequence[Any], named: dict[str, Any], result: Any) -> Line:
    """Tensors are given by name. In `result`, None stands for what is not kept."""

    def target(part: Any) -> str:
        return f"[{', '.join(map(target, part))}]" if isinstance(part, list | tuple) else part or "_"

    given = [*map(_text, arguments), *(f"{key}={_text(value)}" for key, value in named.items())]
    text = f"{target(result)} = torch.ops.{operator}({', '.join(given)})"
    return Line(text, names_in([arguments, list(named.values())]), names_in(result))


def graph_of(lines: Sequence[Line], wanted: Iterable[Name]) -> Graph:
    """It returns those of the `wanted` that it makes."""
    made = {name for each in lines for name in each.makes}
    inputs = list(dict.fromkeys(name for each in lines for name in each.reads if name not in made))
    outputs = [name for name in dict.fromkeys(wanted) if name in made]
    body = [*(each.text for each in lines), f"return {_text(outputs)}"]
    return Graph("\n    ".join([f"def run({', '.join(inputs)}):", *body]), inputs, outputs, len(lines))


def needed_for(lines: Sequence[Line], wanted: Iterable[Name]) -> list[Line]:
    """Of lines that write to no tensor."""
    needed, kept = set(wanted), []
    for each in reversed(lines):
        if needed.intersection(each.makes):
            needed.update(each.reads)
            kept.append(each)
    return kept[::-1]


def function_of(source: str, **names: Any) -> Callable[..., list[Tensor]]:
    scope: dict[str, Any] = {"torch": torch, "device": torch.device, "inf": math.inf, "nan": math.nan, **names}
    exec(source, scope)
    return scope["run"]
