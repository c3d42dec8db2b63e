"""Where an epoch's time goes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from framework.io.clock import now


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
        asked = now()
        for batch in batches:
            given = now()
            self.data += given - asked
            self.samples += batch[1]
            yield batch
            asked = now()
            self.update += asked - given

    @contextmanager
    def testing(self) -> Iterator[None]:
        began = now()
        yield
        self.test += now() - began
