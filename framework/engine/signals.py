"""Turns Ctrl-C, SIGTERM and their kin into a request to save and stop between batches."""

import signal
import threading
from contextlib import ExitStack
from typing import Any, Self

from forward_models.processes import STOP_SIGNALS
from framework.callbacks.state import State
from framework.comm.ranks import under_torchrun
from framework.config.options import Options
from framework.engine.watchdog import Watchdog
from framework.errors import Interrupted
from framework.io import shell


class Interrupts:
    """The first signal goes into the state. Only Ctrl-C cuts the save short: schedulers send several signals.

    Where the process is a command line's, that ends it, even if it is stuck. In a notebook or the like, it raises.
    """

    def __init__(self, state: State) -> None:
        self._state, self._from_shell = state, bool(state.opt.command_line)
        self._previous: dict[int, Any] = {}
        self._watching = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._previous[number] = signal.signal(number, self._handle)
            fatal = [number for number, handler in self._previous.items() if handler == signal.SIG_DFL]
            self._watching.enter_context(Watchdog(self._state, fatal))
        return self

    def _handle(self, number: int, _: object) -> None:
        if self._state.signal and number == signal.SIGINT:
            raise Interrupted(number, "interrupted twice: stopped without saving")
        self._state.signal = self._state.signal or number
        if self._from_shell and signal.SIGINT in self._previous:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    def __exit__(self, *_: object) -> None:
        self._watching.close()
        for number, handler in self._previous.items():
            signal.signal(number, handler)


def how_to_resume(opt: Options, folder: object) -> str:
    if under_torchrun():
        return f"run the same torchrun command, with {shell.join(['--out', str(folder), '--resume'])}"
    if not opt.command_line:
        return f"run it again with the options resume=True, out={str(folder)!r}"
    more = [*([] if opt.out else ["--out", str(folder)]), *([] if opt.resume else ["--resume"])]
    return shell.join([*opt.command_line, *more])
