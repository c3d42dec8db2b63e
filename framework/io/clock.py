"""A run's clock, which stands still while code is being compiled."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any


class _Stops:
    """Threads may overlap, so the clock goes on when the last of them is done."""

    def __init__(self) -> None:
        self.lost, self.since, self.count, self.lock = 0.0, 0.0, 0, threading.Lock()

    def on_start(self) -> None:
        with self.lock:
            self.since = self.since if self.count else perf_counter()
            self.count += 1

    def on_end(self) -> None:
        with self.lock:
            if self.count == 1:
                self.lost += perf_counter() - self.since
            self.count = max(self.count - 1, 0)


_STOPS = _Stops()


def now() -> float:
    return (_STOPS.since if _STOPS.count else perf_counter()) - _STOPS.lost


@contextmanager
def stopped() -> Iterator[None]:
    _STOPS.on_start()
    try:
        yield
    finally:
        _STOPS.on_end()


@contextmanager
def stopping_for_numba() -> Iterator[None]:
    """In a job that has kernels. The others should not pay for importing numba."""
    if "numba" not in sys.modules:
        yield
        return
    from numba.core import event

    mine = _Stops()  # so that a compile which outlasts the run leaves the clock running

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            mine.on_start()
            _STOPS.on_start()

        def on_end(self, _: Any) -> None:
            if mine.count:
                mine.on_end()
                _STOPS.on_end()

    listener = Listener()
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        while mine.count:
            listener.on_end(None)
