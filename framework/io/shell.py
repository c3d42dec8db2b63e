"""Command lines, as this system's shell writes them."""

import shlex
import subprocess
import sys
from collections.abc import Iterable


def join(words: Iterable[str]) -> str:
    return subprocess.list2cmdline(list(words)) if sys.platform == "win32" else shlex.join(words)


def for_popen(command: str) -> str | list[str]:
    """A Windows program splits its own command line, in which a backslash is part of a path."""
    return command if sys.platform == "win32" else shlex.split(command)
