"""Another engine, as a process that reads and writes lines."""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Iterator

from framework.errors import OpponentFailed, UsageError
from framework.io import shell

QUIT_SECONDS = 5


class EngineProcess:
    def __init__(self, command: str, timeout: float) -> None:
        self.name, self._timeout = command, timeout
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                shell.for_popen(command), stdin=pipe, stdout=pipe, encoding="utf-8", errors="replace"
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"{command!r} is not a checkpoint, and cannot be run as a command: {error}") from error
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()  # a pipe cannot be read with a time limit

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line.strip())
        self._lines.put(None)

    def tell(self, command: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # if it has ended, reading says so
            print(command, file=self._process.stdin, flush=True)

    def answer(self, command: str, thinking: float = 0.0) -> Iterator[str]:
        """Tell it, and yield the lines that follow. All that are taken must come in time."""
        self.tell(command)
        deadline = time.monotonic() + self._timeout + thinking
        while True:
            try:
                line = self._lines.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                line, deadline = "", -1.0
            if time.monotonic() > deadline:
                raise OpponentFailed(f"{self.name} did not answer `{command}` in --timeout {self._timeout:g} s")
            if line is None:
                raise OpponentFailed(f"{self.name} ended without answering `{command}`")
            yield line

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as commands:
            commands.write("quit\n")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(min(QUIT_SECONDS, self._timeout))
        self._process.kill()
        self._process.wait()
