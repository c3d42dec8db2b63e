"""Divides a DataLoader's pass among the ranks. All go through the same order, and each loads its own part."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import optree
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from framework.comm.group import Group
from framework.errors import UsageError
from framework.streams.loader_batches import as_sample, digest, rows_of
from framework.streams.loader_randomness import in_order_of_rank_0, under_seed

Shard = tuple[dict[str, Any], int, float]  # a sample, the rows of the whole batch, and this rank's share of them


def changed(loader: DataLoader[Any], **parts: Any) -> DataLoader[Any]:
    """A copy that keeps its class and its other settings, which its constructor would not do."""
    made = copy.copy(loader)
    vars(made).update(parts, _iterator=None)
    return made


def undistributed(loader: DataLoader[Any]) -> DataLoader[Any]:
    """The loader of all ranks together. A DistributedSampler would repeat some rows to even out its shards."""
    batches: Any = loader.batch_sampler
    sampler = getattr(batches, "sampler", None)
    if not isinstance(sampler, DistributedSampler) or sampler.num_replicas == 1:
        return loader
    if type(batches) is not BatchSampler:
        raise UsageError("Moyo divides a DataLoader among the ranks itself: take the DistributedSampler out")
    whole: Any = copy.copy(sampler)
    whole.num_replicas, whole.rank = 1, 0
    whole.num_samples = whole.total_size = len(whole.dataset)
    size = batches.batch_size * sampler.num_replicas
    return changed(loader, sampler=whole, batch_sampler=BatchSampler(whole, size, batches.drop_last))


def _by_index(loader: DataLoader[Any]) -> bool:
    return loader.batch_sampler is not None and not isinstance(loader.dataset, IterableDataset)


class _Repeatable:
    """A batch sampler: the loader may call `iter` on it more than once before it reads."""

    def __init__(self, batches: Callable[[], Iterator[Any]]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        return self._batches()


def copies_of(group: Group, rows: int) -> int:
    """Every rank takes all of a very small batch, since batch norm needs two rows."""
    return group.size if rows < 2 * group.size else 1


def _slice(group: Group, rows: int) -> tuple[slice, float]:
    if copies_of(group, rows) > 1:
        return slice(None), 1 / group.size
    ours = group.part(rows)
    return slice(ours.start, ours.stop), len(ours) / rows


def _collate_slice(collate: Callable[[Any], Any], group: Group, items: list[Any]) -> tuple[Any, ...]:
    ours, share = _slice(group, len(items))
    return collate(items[ours]), len(items), share, digest(items[0])


def _slice_of_batch(group: Group, batch: Any) -> tuple[Any, ...]:
    rows = rows_of(sample := as_sample(batch))
    if not all(getattr(leaf, "shape", ())[:1] == (rows,) for leaf in optree.tree_leaves(sample)):
        raise UsageError(
            "ranks can divide only batches of arrays with the rows first: give the DataLoader a batch_size"
        )
    ours, share = _slice(group, rows)
    return optree.tree_map(lambda leaf: leaf[ours], sample), rows, share, digest(sample)


def _require_same(group: Group, checksum: int) -> None:
    if len(set(group.gather(checksum))) > 1:
        raise UsageError(
            "the data set gives different items on each rank, but Moyo divides them among the ranks itself: "
            "do not shard it, and seed its generators"
        )


def training_pass(loader: DataLoader[Any], group: Group, seed: int) -> Iterator[Shard]:
    """Each rank has its slice of every batch."""
    if group.size == 1:
        return ((sample, rows_of(sample), 1) for sample in map(as_sample, loader))
    return _sliced_indices(loader, group, seed) if _by_index(loader) else _sliced_items(loader, group, seed)


def _sliced_indices(loader: Any, group: Group, seed: int) -> Iterator[Shard]:
    sizes: deque[tuple[int, float]] = deque()

    def batches() -> Iterator[Any]:
        for indices in map(list, in_order_of_rank_0(loader.batch_sampler, group, seed)):
            ours, share = _slice(group, len(indices))
            sizes.append((len(indices), share))
            yield indices[ours]

    for batch in changed(loader, batch_sampler=_Repeatable(batches), in_order=True):
        yield as_sample(batch), *sizes.popleft()


def _sliced_items(loader: Any, group: Group, seed: int) -> Iterator[Shard]:
    if loader.batch_sampler is None:
        batches: Any = map(partial(_slice_of_batch, group), under_seed(changed(loader, in_order=True), seed))
    else:
        collate = partial(_collate_slice, loader.collate_fn, Group(group.rank, group.size))
        batches = under_seed(changed(loader, collate_fn=collate, in_order=True), seed)
    for number, (batch, rows, share, checksum) in enumerate(batches):
        if not number:
            _require_same(group, checksum)
        yield as_sample(batch), rows, share


class TestPass:
    """The ranks take whole batches in turn, so padding and a loss's own weights are those of one process."""

    def __init__(self, loader: Any, group: Group, seed: int, limit: int | None) -> None:
        self._loader, self._group, self._seed, self._limit = loader, group, seed, limit or math.inf
        self.cut_at = 0  # rows, if the limit has ended it

    def _dealt(self, batches: Iterable[Any], rows: Callable[[Any], int]) -> Iterator[Any]:
        total = 0
        for number, batch in enumerate(batches):
            if total and total + rows(batch) > self._limit:
                self.cut_at = total
                return
            total += rows(batch)
            if number % self._group.size == self._group.rank:
                yield batch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader, alone = self._loader, self._group.size == 1
        if not alone and _by_index(loader):
            ours = _Repeatable(lambda: self._dealt(map(list, under_seed(loader.batch_sampler, self._seed)), len))
            return map(as_sample, changed(loader, batch_sampler=ours))
        batches = loader if alone else self._checked(under_seed(changed(loader, in_order=True), self._seed))
        return self._dealt(map(as_sample, batches), rows_of)

    def _checked(self, batches: Iterator[Any]) -> Iterator[Any]:
        first = next(batches, None)
        _require_same(self._group, digest(first))
        if first is not None:
            yield first
            yield from batches
