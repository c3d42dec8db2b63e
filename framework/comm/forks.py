"""Keeps a fork, such as that of a DataLoader's worker, away from the moment at which gloo lets go of a tensor.

gloo's thread enters Python for that, a little after the call has returned, and briefly holds the interpreter's list of
threads without the GIL. On Python 3.11, a child that is forked just then waits for that lock for ever.
"""

import os
import time
import weakref

from torch import Tensor

PATIENCE_SECONDS = 2.0  # a sum may be under way in the background, and its tensor stays
_LENT: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def lent(tensor: Tensor) -> Tensor:
    """The same memory, as an object that lives only as long as gloo has it."""
    if not tensor.is_cpu:
        return tensor
    alias = tensor.detach()
    _LENT[id(alias)] = alias
    return alias


def wait_for_returns() -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while _LENT and time.monotonic() < deadline:
        time.sleep(0.001)
    _LENT.clear()  # one that a traceback keeps would delay every fork


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=wait_for_returns)
