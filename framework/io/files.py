"""Names for new files and folders, which no other writer has."""

import itertools
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def partial_of(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, for a file or a folder. What is left there goes, as do those of killed writers."""
    start = f".{path.stem[:64]}.{zlib.crc32(socket.gethostname().encode()):08x}-"
    pattern = re.compile(re.escape(start) + r"(\d+)-\w+\.partial" + re.escape(path.suffix))
    with suppress(OSError):
        for other in path.parent.iterdir():
            if (found := pattern.fullmatch(other.name)) and not psutil.pid_exists(int(found[1])):
                _remove(other)
    partial = path.with_name(f"{start}{os.getpid()}-{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        yield partial
    finally:
        _remove(partial)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def new_folders(parent: Path) -> Iterator[Path]:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return (parent / (f"{stamp}-{number}" if number > 1 else stamp) for number in itertools.count(1))
