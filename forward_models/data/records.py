"""A user's own IndexedDataset as a batched forward model: one record is one sample."""

from typing import Any

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.shuffle import Rows, WindowShuffle
from forward_models.protocol import ForwardModelError

BLOCK_BYTES = 65_536
MAX_BLOCK = 64


def stack(key: str, values: list[Any]) -> Any:
    """One key of several rows as a batch. Text stays a list."""
    if isinstance(values[0], str):
        return values
    if len(shapes := {np.shape(value) for value in values}) > 1:
        raise ForwardModelError(f"cannot batch {key!r}: its shape varies, {sorted(shapes)}")
    return np.stack(values)


class FMRecords:
    """Shuffles the records, with `width` blocks of neighbouring ones in memory."""

    def __init__(self, dataset: IndexedDataset, width: int) -> None:
        if not len(dataset):
            raise ForwardModelError(f"{dataset} holds no records")
        self._dataset, self._keys = dataset, dataset.keys()
        record_bytes = sum(np.asarray(value).nbytes for value in dataset[0].values())
        self._block = int(np.clip(BLOCK_BYTES // max(record_bytes, 1), 1, MAX_BLOCK))
        counts = np.minimum(self._block, len(dataset) - np.arange(0, len(dataset), self._block))
        self._shuffle = WindowShuffle(counts, width, self._load)

    def _load(self, blocks: np.ndarray) -> dict[str, list[Any]]:
        starts = blocks * self._block
        return {
            key: [stack(key, self._dataset.column(key, start, start + self._block)) for start in starts]
            for key in self._keys
        }

    def __len__(self) -> int:
        return self._shuffle.total

    def plan(self, seed: int, start: int, count: int) -> list[Rows]:
        return self._shuffle.take(seed, start, count)

    def read(self, plan: list[Rows]) -> dict[str, Any]:
        rows = [(part.window, block, row) for part in plan for block, row in zip(part.group, part.row, strict=True)]
        return {key: stack(key, [window[key][block][row] for window, block, row in rows]) for key in self._keys}
