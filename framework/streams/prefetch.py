"""Worker threads with ordered prefetch. All use of torchdata is here."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torchdata.nodes import IterableWrapper, ParallelMapper

JOIN_SECONDS = 10  # a worker that is stuck in the user's code must not hang the exit


@dataclass
class _Failure:
    """Carries an exception as it is; torchdata would rebuild it from text, or lose a thread to it."""

    error: BaseException


class Prefetcher:
    """Gives `read(plan)` for each of the endless `plans`, in order.

    `prepare` runs before each read, in the reading thread.
    """

    def __init__(
        self, plans: Iterator[Any], read: Callable[[Any], Any], threads: int, prepare: Callable[[], object]
    ) -> None:
        self._read, self._prepare = read, prepare
        self._closing = False
        # Each worker sets torch's thread count to 1, which every thread that has not yet read the count inherits.
        self._torch_threads = torch.get_num_threads()
        self._node = ParallelMapper(IterableWrapper(_guarded(plans)), self._work, threads, snapshot_frequency=0)
        self._node.reset()

    def _work(self, plan: Any) -> Any:
        if self._closing or isinstance(plan, _Failure):
            return plan
        try:
            self._prepare()
            return self._read(plan)
        except BaseException as error:
            return _Failure(error)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        result = next(self._node)
        if isinstance(result, _Failure):
            raise result.error
        return result

    def close(self) -> None:
        """Wait for the threads: an interpreter that exits while one of them is inside torch aborts."""
        self._closing = True
        pipeline = self._node._it._it
        pipeline._stop.set()
        deadline = time.monotonic() + JOIN_SECONDS
        for thread in (pipeline._read_thread, pipeline._sort_thread, *pipeline._workers):
            thread.join(max(deadline - time.monotonic(), 0))
        torch.set_num_threads(self._torch_threads)


def _guarded(plans: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from plans
    except GeneratorExit:
        raise
    except BaseException as error:
        yield _Failure(error)
