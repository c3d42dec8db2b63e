"""A loss or a metric as its terms, each with what it has averaged over.

Batches can be joined, in a step or in a logged mean, only if each counts for what it has averaged: its labelled
tokens, say, and not its rows.
"""

import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import optree
import torch
from torch import Tensor

from bundles import BundleError
from framework.capture.hooks import recording, refuse, unrecorded
from framework.learning.following import Follower, Kind, Part

# Terms have numbered slots, which mean the same in every batch and on every rank.
ROW_MEANS, ROW_SUMS, FIRST_COUNTED, SLOTS = 0, 1, 2, 4096
ALL_ROWS = 0.99999  # apart from rounding
_Function = Callable[[Tensor, Any], Any]


class Term(NamedTuple):
    value: Tensor
    over: Tensor | float  # how many things it is the mean of


Slots = dict[int, Term]


class Terms(NamedTuple):
    value: Any  # the sum of the others
    rows: int
    slots: Slots


def is_present(count: Tensor | float) -> bool:
    """A constant 0 that stands for an empty batch is not."""
    return isinstance(count, Tensor) or count != 0


def shares_of(rows_by_slot: Mapping[int, float], rows: float) -> dict[int, float]:
    """How much of each term's mean counts, given the rows of the batches that had it.

    Terms that come beside a constant one are added whole. Otherwise they stand for each other, as the branches of an
    `if` do.
    """
    are_added = max(rows_by_slot.values(), default=0) >= ALL_ROWS * rows
    return {slot: 1 if are_added else theirs / rows for slot, theirs in rows_by_slot.items()}


def joined(losses: Sequence[Terms]) -> Slots:
    slots: Slots = {}
    for loss in losses:
        for slot, term in loss.slots.items():
            slots[slot] = Term(slots[slot].value + term.value, slots[slot].over) if slot in slots else term
    return slots


def _may_be_empty(part: Part) -> bool:
    """Reading a count would wait for a GPU."""
    if part.kind is not Kind.MEAN:
        return False
    return (isinstance(part.over, Tensor) and (recording() or not part.over.is_cpu)) or not part.over


def _follow(function: _Function, output: Tensor, target: Any) -> tuple[Follower, Mapping[str, Any]]:
    """A single number has the name "". Nothing can be seen within a compiled function."""
    may_be_compiled = sys.modules.get("torch._dynamo") and type(function).__module__ != "torch.nn.modules.loss"
    with torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext():
        result = (follower := Follower()).run(function, output, target)
    return follower, result if isinstance(result, Mapping) else {"": result}


class Averages:
    """Calls criteria, and gives each number with its terms."""

    def __init__(self) -> None:
        self._over_rows: dict[tuple[str, str, int], bool] = {}  # of each sum

    def of_loss(self, name: str, criterion: _Function, output: Tensor, target: Any) -> Terms:
        follower, results = _follow(criterion, output, target)
        if not isinstance(value := results.get(""), Tensor) or value.numel() != 1:
            given = list(value.shape) if isinstance(value, Tensor) else f"a {type(results.get('', results)).__name__}"
            raise BundleError(f"criterion {name!r} must return one number, not {given}")
        return self._terms(name, "", value, follower, criterion, output, target)

    def of_metrics(self, name: str, function: _Function, output: Tensor, target: Any) -> dict[str, Terms]:
        follower, results = _follow(function, output, target)
        return {
            key: self._terms(name, key, value, follower, function, output, target) for key, value in results.items()
        }

    def _terms(
        self, name: str, key: str, value: Any, follower: Follower, function: _Function, output: Tensor, target: Any
    ) -> Terms:
        parts, rows = follower.parts_of(value), len(output)
        sums = {part.site for part in parts if part.may_grow} - follower.plain_sums
        if any((name, key, site) not in self._over_rows for site in sums):
            self._try_twice(name, key, parts, function, output, target)
        is_careful = any(map(_may_be_empty, parts))
        slots: Slots = {}
        for part in parts:
            if part.may_grow and (part.site in follower.plain_sums or self._over_rows.get((name, key, part.site))):
                slot = ROW_SUMS
            elif part.kind is Kind.MEAN:
                slot = FIRST_COUNTED + zlib.crc32(name.encode(), part.site) % (SLOTS - FIRST_COUNTED)
            else:
                slot = ROW_MEANS
            own = value if len(parts) == 1 and not is_careful else part.compute(_may_be_empty(part))
            before = slots.get(slot)  # from a loop
            count = rows if slot < FIRST_COUNTED else before.over + part.over if before else part.over
            slots[slot] = Term(before.value + own if before else own, count)
        if is_careful:
            first, *others = (term.value for term in slots.values())
            value = sum(others, first)
        return Terms(value, rows, slots)

    def _try_twice(
        self, name: str, key: str, parts: list[Part], function: _Function, output: Tensor, target: Any
    ) -> None:
        """A sum over the rows doubles with them, as `x.sum()` does, and `(x / len(x)).sum()` does not."""
        with unrecorded(), torch.no_grad(), torch.random.fork_rng([]):
            once = _sums_by_site(parts)
            try:
                doubled = optree.tree_map(lambda leaf: torch.cat([leaf, leaf]), (output, target))
                follower, results = _follow(deepcopy(function), *doubled)  # a criterion may keep statistics
                twice = _sums_by_site(follower.parts_of(results[key]))
            except Exception:  # it takes only batches as they come
                twice = once
        for site, value in once.items():
            if value:
                self._over_rows[name, key, site] = abs(twice.get(site, value) / value - 2) < 0.01
            else:
                refuse(f"its first batch does not show whether {key or name} is a sum or a mean")


def _sums_by_site(parts: list[Part]) -> dict[int, float]:
    sums: dict[int, float] = {}
    for part in parts:
        if part.may_grow or part.divisor:
            sums[part.site] = sums.get(part.site, 0) + float(part.compute(False))
    return sums
