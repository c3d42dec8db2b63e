"""The replay buffer of self-play: a window over the latest positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

RECENT_SHARE, SMALLEST = 0.25, 5000  # the window grows with the run, so that its first, random games soon leave it
Rows = dict[str, np.ndarray]


class Window:
    """`example` has the columns, with any number of rows."""

    def __init__(self, capacity: int, example: Rows) -> None:
        self._columns = {name: np.zeros((capacity, *part.shape[1:]), part.dtype) for name, part in example.items()}
        self._capacity, self.written = capacity, 0

    def __len__(self) -> int:
        return min(self.written, self._capacity, max(int(RECENT_SHARE * self.written), SMALLEST))

    @property
    def used_bytes(self) -> int:
        return len(self) * sum(column[:1].nbytes for column in self._columns.values())

    def add(self, rows: Rows) -> None:
        self.written += (count := len(rows["value"]))
        self._put_latest(rows, count)

    def _put_latest(self, rows: Rows, count: int) -> None:
        kept = min(count, self._capacity)
        for name, column in self._columns.items():
            column[np.arange(self.written - kept, self.written) % self._capacity] = rows[name][count - kept :]

    def _read(self, ages: np.ndarray) -> Rows:
        return {name: column[(self.written - 1 - ages) % self._capacity] for name, column in self._columns.items()}

    def sample(self, count: int, random: np.random.Generator) -> Rows:
        return self._read(random.integers(len(self), size=count))

    def state_dict(self) -> dict[str, Any]:
        """The oldest position of the window only ever moves on, so what lies before it need not be saved."""
        return {"written": self.written, "rows": self._read(np.arange(len(self))[::-1])}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self.written = saved["written"]
        self._put_latest(saved["rows"], len(saved["rows"]["value"]))

    def load_shares(self, shares: list[Mapping[str, Any]], rank: int, ranks: int) -> None:
        """Take this rank's part of the windows of another number of ranks."""
        ages = np.concatenate([np.arange(len(share["rows"]["value"]))[::-1] for share in shares])
        ours = np.argsort(-ages, kind="stable")[rank::ranks]
        rows = {name: np.concatenate([share["rows"][name] for share in shares])[ours] for name in self._columns}
        self.written = min(sum(share["written"] for share in shares) // ranks, int(len(ours) / RECENT_SHARE))
        if len(self) > len(ours):  # the window must not reach rows that were never filled
            self.written = len(ours)
        self._put_latest(rows, len(ours))
