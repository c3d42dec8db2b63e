"""Calls a metric function on a whole pass, whose batches may hold sequences of different lengths."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree
import torch
from torch import Tensor

from framework.learning.following import Follower, Kind

IGNORED = -100  # the target that torch's losses skip
Pair = tuple[Any, Any]  # outputs and targets


def over_all(function: Callable[[Any, Any], Any], pairs: Sequence[Pair]) -> Any:
    """A function of single steps gets all sequences end to end, as one. Another gets them as they are."""
    outputs, targets = zip(*pairs, strict=True)
    if not (_varying_axes(outputs) or _varying_axes(targets)):
        return function(_rows(outputs), _rows(targets))
    if _steps(outputs) and _steps(outputs) == _steps(targets):
        try:
            as_one = function(_end_to_end(outputs), _end_to_end(targets))
            one_by_one = function(_end_to_end(outputs, as_rows=True), _end_to_end(targets, as_rows=True))
            is_by_sequence = _averages_rows(function, _end_to_end(outputs), _end_to_end(targets))
        except Exception:  # a fault of its own comes again below
            pass
        else:
            if _agree(as_one, one_by_one) and not is_by_sequence:
                return as_one
    if all(isinstance(each, Tensor) for each in targets) and any((each == IGNORED).any() for each in targets):
        return function(_padded(outputs, 0), _padded(targets, IGNORED))  # as the user's own batches are
    return _mean_over_lengths(function, pairs)


def _averages_rows(function: Callable[[Any, Any], Any], output: Tensor, target: Tensor) -> bool:
    """A mean of each sequence's mean has the value of one over all steps, if they are equally long."""
    value = (follower := Follower()).run(function, output, target)
    return any(part.kind is Kind.MEAN and part.over == 1 for part in follower.parts_of(value))


def _rows(parts: Sequence[Any]) -> Any:
    return torch.cat(list(parts)) if isinstance(parts[0], Tensor) else [row for part in parts for row in part]


def _varying_axes(parts: Sequence[Any]) -> list[int]:
    if not isinstance(parts[0], Tensor):
        return []
    return [axis for axis in range(1, parts[0].ndim) if len({part.shape[axis] for part in parts}) > 1]


def _steps(parts: Sequence[Any]) -> list[list[int]]:
    """For each batch, its rows and their length."""
    axes = _varying_axes(parts)
    return [[part.shape[axis] for axis in (0, *axes)] for part in parts] if axes else []


def _end_to_end(parts: Sequence[Tensor], as_rows: bool = False) -> Tensor:
    """With the same axes: one sequence of all steps, or a sequence of one step in each row."""
    axes = [0, *_varying_axes(parts)]
    front = list(range(len(axes)))
    steps = torch.cat([part.movedim(axes, front).flatten(0, front[-1]) for part in parts])
    lengths = [1] * len(axes)
    lengths[0 if as_rows else 1] = len(steps)
    return steps.reshape(*lengths, *steps.shape[1:]).movedim(front, axes).contiguous()


def _padded(parts: Sequence[Tensor], padding: int) -> Tensor:
    shape = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]

    def padded(part: Tensor) -> Tensor:
        gaps = [gap for size, full in zip(part.shape[:0:-1], shape[::-1], strict=True) for gap in (0, full - size)]
        return torch.nn.functional.pad(part, gaps, value=padding) if any(gaps) else part

    return torch.cat(list(map(padded, parts)))


def _agree(first: Any, second: Any) -> bool:
    pairs = zip(optree.tree_leaves(first), optree.tree_leaves(second), strict=False)
    return all(np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-4) for one, other in pairs)


def _mean_over_lengths(function: Callable[[Any, Any], Any], pairs: Sequence[Pair]) -> Any:
    groups: dict[Any, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(tuple(getattr(each, "shape", ())[1:] for each in pair), []).append(pair)
    values = [over_all(function, group) for group in groups.values()]
    rows = [sum(len(output) for output, _ in group) for group in groups.values()]
    return optree.tree_map(lambda *numbers: np.average(np.array(numbers), axis=0, weights=rows), *values)
