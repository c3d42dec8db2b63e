"""Turns Ctrl-C, SIGTERM and SIGUSR1 into a request to save and stop between batches."""

import shlex
import signal
import threading
from typing import Any, Self

from forward_models.processes import STOP_SIGNALS
from framework.callbacks.state import State
from framework.comm.ranks import under_torchrun
from framework.config.options import Options
from framework.errors import Interrupted


class Interrupts:
    """The first signal goes into the state. Only Ctrl-C cuts the save short: schedulers send several signals.

    Where the process is a command line's, that ends it, even if it is stuck. In a notebook or the like, it raises.
    """

    def __init__(self, state: State) -> None:
        self._state, self._from_shell = state, bool(state.opt.command_line)
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def _handle(self, number: int, _: object) -> None:
        if self._state.signal and number == signal.SIGINT:
            raise Interrupted(number, "interrupted twice: stopped without saving")
        self._state.signal = self._state.signal or number
        if self._from_shell and signal.SIGINT in self._previous:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)


def how_to_resume(opt: Options, folder: object) -> str:
    if under_torchrun():
        return f"run the same torchrun command, with {shlex.join(['--out', str(folder), '--resume'])}"
    if not opt.command_line:
        return f"run it again with the options resume=True, out={str(folder)!r}"
    more = [*([] if opt.out else ["--out", str(folder)]), *([] if opt.resume else ["--resume"])]
    return shlex.join([*opt.command_line, *more])
