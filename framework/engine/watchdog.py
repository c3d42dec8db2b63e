"""Ends a process that was asked to stop, but is stuck in code that never returns to the loop."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from types import FrameType
from typing import Self

from framework.callbacks.state import State
from framework.comm.rendezvous import JOB

STUCK_SECONDS = 20.0  # in one call; torchrun and Kubernetes kill after 30
POLL_SECONDS = 0.2


class Watchdog:
    """`fatal` are the signals that would have ended the process at once, if we had not taken them over."""

    def __init__(self, state: State, fatal: Collection[int]) -> None:
        self._state, self._fatal, self._done = state, fatal, threading.Event()

    def __enter__(self) -> Self:
        # Python's handlers do not run while the main thread is in C, but this socket hears of a signal at once.
        self._ear, self._mouth = socket.socketpair()
        self._mouth.setblocking(False)
        self._ear.settimeout(POLL_SECONDS)
        self._previous = signal.set_wakeup_fd(self._mouth.fileno(), warn_on_full_buffer=False)
        if self._previous != -1:  # an event loop needs it
            signal.set_wakeup_fd(self._previous)
        self._thread = threading.Thread(target=self._watch, name="moyo-watchdog", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        signal.set_wakeup_fd(self._previous)
        self._done.set()
        self._mouth.close()
        self._thread.join()
        self._ear.close()

    def _watch(self) -> None:
        heard, place, since = 0, None, 0.0
        while not self._done.is_set():
            with suppress(TimeoutError):
                heard = next((number for number in self._ear.recv(64) if number in self._fatal), heard)
            if (number := self._state.signal or heard) not in self._fatal or not (frame := _our_innermost_frame()):
                continue
            if place != (frame, frame.f_lasti):
                heard = heard if place is None else 0  # by now, the handler has had its turn
                place, since = (frame, frame.f_lasti), time.monotonic()
            elif time.monotonic() - since > STUCK_SECONDS:
                self._give_up(frame.f_globals["__name__"], number)
                since = time.monotonic()
            if not (heard or self._state.signal):
                place = None

    def _give_up(self, module: str, number: int) -> None:
        if module.startswith("framework.comm."):  # it is another rank that is slow or stuck
            JOB.forward(number)
        elif not module.startswith("framework.io."):  # a save may take its time
            with suppress(OSError):
                cause = f"an environment, a model or a callback has not returned for {STUCK_SECONDS:g} s"
                print(
                    f"moyo: stopped without saving, since {cause}. --resume goes on from the last save.",
                    file=sys.stderr,
                )
            os._exit(128 + number)


def _our_innermost_frame() -> FrameType | None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and not str(frame.f_globals.get("__name__")).startswith(("framework.", "forward_models.", "bundles.")):
        frame = frame.f_back
    return frame
