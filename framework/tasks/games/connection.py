"""The standard input and output of an engine. It imports quickly, so that a GUI gets its first answers at once."""

import io
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO


def standard_streams() -> tuple[Iterable[str], TextIO]:
    """Not sys.stdin itself: Python aborts at exit if a thread is still reading from that.

    A file's name need not be valid text.
    """
    if isinstance(out := sys.stdout, io.TextIOWrapper):
        out.reconfigure(errors="surrogateescape")
    try:
        return open(sys.stdin.fileno(), encoding=sys.stdin.encoding, errors="surrogateescape", closefd=False), out
    except io.UnsupportedOperation:
        return sys.stdin, out


class Input:
    """A thread reads the lines. It offers them to `answer_early`, until that first returns False."""

    def __init__(
        self, lines: Iterable[str], answer_early: Callable[[str], bool], is_last: Callable[[str], bool]
    ) -> None:
        self._waiting, self._next = queue.SimpleQueue[str | None](), list[str | None]()
        threading.Thread(target=self._read, args=(lines, answer_early, is_last), daemon=True).start()

    def _read(self, lines: Iterable[str], answer_early: Callable[[str], bool], is_last: Callable[[str], bool]) -> None:
        is_early = True
        try:
            for line in lines:
                if not (is_early := is_early and answer_early(line)):
                    self._waiting.put(line)
                if is_last(line):
                    break
        except OSError:  # a GUI that has gone ends the input as well
            pass
        finally:
            self._waiting.put(None)

    def has_more(self, wait: float | None = 0.0) -> bool:
        """Whether another line has come, even an empty one, or the input has ended."""
        if not self._next:
            try:
                self._next.append(self._waiting.get(timeout=wait) if wait != 0 else self._waiting.get_nowait())
            except queue.Empty:
                return False
        return True

    def peek(self) -> str | None:
        """The next line, once it has come; None at the end."""
        self.has_more(None)
        return self._next[0]

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        if (line := self.peek()) is None:
            raise StopIteration
        self._next.clear()
        return line
