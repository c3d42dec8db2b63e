"""Where an epoch's time goes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any


@dataclass
class Times:
    """Seconds of this epoch, in this process. They are not saved: a resumed epoch counts from where it resumes."""

    data: float = 0.0  # waiting for a batch, or stepping environments
    update: float = 0.0  # with the callbacks
    test: float = 0.0
    samples: int = 0

    @property
    def samples_per_second(self) -> float:
        return self.samples / (self.data + self.update) if self.samples else 0.0

    def training(self, batches: Iterable[tuple[Any, int]]) -> Iterator[tuple[Any, int]]:
        asked = perf_counter()
        for batch in batches:
            given = perf_counter()
            self.data += given - asked
            self.samples += batch[1]
            yield batch
            asked = perf_counter()
            self.update += asked - given

    @contextmanager
    def testing(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self.test += perf_counter() - began
