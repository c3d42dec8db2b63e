"""The random generators that a DataLoader draws on: the global ones, and those that its parts hold."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any

import numpy as np
import torch

from forward_models.seeds import seed_python_and_numpy
from framework.callbacks.process_state import RandomState
from framework.comm.group import Group
from framework.streams.loader_parts import parts_of

GLOBAL = RandomState(torch.device("cpu"))
KINDS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


class Generators:
    def __init__(self, loader: Any) -> None:
        found = parts_of(loader, leaves=KINDS)
        self._found: list[Any] = [
            each for each in found if isinstance(each, KINDS) and type(each) is not random.SystemRandom
        ]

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
    seed_python_and_numpy(seed)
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


def in_order_of_rank_0(sampler: Iterable[Any], group: Group, seed: int) -> Iterator[Any]:
    """The same items on every rank. The first is drawn with rank 0's global generators, as one process would draw it.

    torch's samplers fix their whole order then. Later draws cannot be those of one process, where the model draws too.
    """
    with set_aside(GLOBAL) if group.rank else nullcontext():
        GLOBAL.load_state_dict(group.broadcast(GLOBAL.state_dict()))
        items = iter(sampler)
        first = list(islice(items, 1))
    yield from first
    yield from under_seed(items, seed)
