"""Turns Ctrl-C and SIGTERM into a request to save and stop between batches."""

import signal
import threading
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class Interrupts:
    """`received` is the first signal's number. A second signal interrupts at once."""

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def _handle(self, number: int, _: object) -> None:
        if self.received:
            raise Interrupted(number, "interrupted twice: stopped without saving")
        self.received = number

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
