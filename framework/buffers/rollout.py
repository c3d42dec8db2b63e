"""Rollouts, as arrays [time, environment]. `steps` are transitions, each with the mask of its valid rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import optree


def _stack(steps: Iterable[Any]) -> tuple[Any, np.ndarray]:
    return optree.tree_map(lambda *arrays: np.array(arrays), *steps)


def fixed_length(steps: Iterable[Any], length: int) -> Any:
    """The first `length` transitions of each environment, without the gaps that a VectorEnv's reset steps leave."""
    rollout, valid = _stack(steps)
    if valid.all():
        return rollout
    times = np.argsort(~valid, axis=0, kind="stable")[:length]
    return optree.tree_map(lambda array: array[times, np.arange(valid.shape[1])], rollout)


def packed(steps: Iterable[Any], length: int) -> Any:
    """For rows with unequal numbers of transitions: end to end, and cut into columns of `length`.

    Where a row's transitions end before its episode does, the last is marked as truncated.
    """
    rollout, valid = _stack(steps)
    if valid.all():
        return rollout
    width = valid.shape[1]
    valid &= valid.cumsum().reshape(valid.shape) <= length * width
    last = valid & (valid.cumsum(0) == valid.sum(0))
    rollout["truncated"] |= last & ~rollout["terminated"]

    def columns(array: np.ndarray) -> np.ndarray:
        return array.swapaxes(0, 1)[valid.T].reshape(width, length, *array.shape[2:]).swapaxes(0, 1)

    return optree.tree_map(columns, rollout)


def end_to_end(steps: Iterable[Any]) -> Any:
    """One environment's transitions after another's."""
    rollout, valid = _stack(steps)
    return optree.tree_map(lambda array: array.swapaxes(0, 1)[valid.T], rollout)


def flatten_time(tree: Any) -> Any:
    """[T, N, ...] as [T × N, ...]."""
    return optree.tree_map(lambda tensor: tensor.flatten(0, 1), tree)
