"""The random generators that a DataLoader draws on: the global ones, and those that its parts hold."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from framework.callbacks.process_state import RandomState

GLOBAL = RandomState(torch.device("cpu"))
KINDS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
DEPTH, WIDTH = 7, 64  # of the search: enough for a transform in a Compose in a data set in a Subset, but not the data


class Generators:
    def __init__(self, loader: Any) -> None:
        self._found: list[Any] = []
        level, seen = [loader], set()
        for _ in range(DEPTH):
            level = list({id(each): each for each in level if id(each) not in seen}.values())
            seen |= set(map(id, level))
            self._found += [each for each in level if isinstance(each, KINDS) and type(each) is not random.SystemRandom]
            level = [part for each in level for part in _parts(each)]

    def state_dict(self) -> list[Any]:
        return list(map(_state_of, self._found))

    def load_state_dict(self, saved: list[Any]) -> None:
        for generator, state in zip(self._found, saved, strict=False):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            elif isinstance(generator, random.Random):
                generator.setstate(state)
            else:
                generator.set_state(state)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, (*KINDS, type, ModuleType, FunctionType, torch.Tensor)):
        return ()
    if isinstance(value, list | tuple | dict):
        return () if len(value) > WIDTH else value.values() if isinstance(value, dict) else value
    return [part for name, part in getattr(value, "__dict__", {}).items() if name != "_iterator"]


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


@contextmanager
def set_aside(*owners: Any) -> Iterator[None]:
    """What is drawn within leaves no trace in these generators."""
    before = [owner.state_dict() for owner in owners]
    try:
        yield
    finally:
        for owner, state in zip(owners, before, strict=True):
            owner.load_state_dict(state)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


def under_seed(source: Iterable[Any], seed: int) -> Iterator[Any]:
    """Its items, drawn with global generators of its own, so that every rank gets the same."""
    with set_aside(GLOBAL):
        seed_globals(seed)
        items, own = iter(source), GLOBAL.state_dict()
    while True:
        with set_aside(GLOBAL):
            GLOBAL.load_state_dict(own)
            item, own = next(items, GLOBAL), GLOBAL.state_dict()
        if item is GLOBAL:
            return
        yield item
