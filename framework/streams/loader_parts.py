"""The objects that a DataLoader is made of: its samplers, its data sets and their transforms."""

import inspect
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.utils.data import Dataset

DEPTH, WIDTH = 7, 64  # of the search: enough for a transform in a Compose in a data set in a Subset, but not the data


def parts_of(whole: Any, leaves: tuple[type, ...] = (), every_data_set: bool = False) -> list[Any]:
    """From the outside in, and with `whole` itself."""
    found: dict[int, Any] = {}
    level = [whole]
    for _ in range(DEPTH):
        new = {id(each): each for each in level if id(each) not in found}
        found |= new
        level = [part for each in new.values() if not isinstance(each, leaves) for part in _held(each, every_data_set)]
    return list(found.values())


def _held(value: Any, every_data_set: bool) -> Iterable[Any]:
    if isinstance(value, type | ModuleType | FunctionType | torch.Tensor):
        return ()
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        are_shards = every_data_set and isinstance(next(iter(items), None), Dataset)
        return items if len(value) <= WIDTH or are_shards else ()
    return [part for name, part in getattr(value, "__dict__", {}).items() if name != "_iterator"]


def following_epochs(whole: Any) -> list[Any]:
    """The parts with `set_epoch`. The innermost come first, so that a wrapper which passes it on has the last word."""
    parts = reversed(parts_of(whole, every_data_set=True))
    return [part for part in parts if not isinstance(part, type | ModuleType) and _takes_epoch(part)]


def _takes_epoch(part: Any) -> bool:
    """Without `__getattr__`, with which a dict of settings has every attribute."""
    if inspect.getattr_static(part, "set_epoch", None) is None:
        return False
    try:
        inspect.signature(part.set_epoch).bind(0)
    except TypeError:
        return False
    return True


def workers_miss_epochs(loader: Any) -> bool:
    """A worker that persists has its own copy of the data set. Only Hugging Face's shares the epoch with it."""
    parts = following_epochs([loader.dataset, loader.collate_fn])
    return any(not type(part).__module__.startswith("datasets.") for part in parts)
