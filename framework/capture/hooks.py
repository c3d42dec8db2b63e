"""What ordinary code says to a recording. Outside one, each call does the plain thing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Uncapturable(Exception):
    """Its text completes "it runs eagerly, because"."""


class _Current(threading.local):
    recorder: Any = None


CURRENT = _Current()


def recording() -> bool:
    """Whether this call is being recorded. Options that are floats are then tensors, so that they can change."""
    return CURRENT.recorder is not None


def outside(function: Callable[..., object], *arguments: Any) -> None:
    """Call `function` eagerly at this point of every replay, between two compiled graphs."""
    if CURRENT.recorder is None:
        function(*arguments)
    else:
        CURRENT.recorder.add_call(function, arguments)


def live(read: Callable[[], float]) -> Any:
    """A number that every replay reads anew."""
    return read() if CURRENT.recorder is None else CURRENT.recorder.add_setting(read)


def refuse(reason: str) -> None:
    """For code that a replay could not repeat."""
    if CURRENT.recorder is not None:
        CURRENT.recorder.refuse(reason)


@contextmanager
def unrecorded() -> Iterator[None]:
    """For work that is done once, such as making an optimizer's state."""
    if CURRENT.recorder is None:
        yield
    else:
        with CURRENT.recorder.paused():
            yield
