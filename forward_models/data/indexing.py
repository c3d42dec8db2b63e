"""What indexing games and indexing logs share."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from forward_models.data import pairs
from forward_models.data.indexed import IndexedDataset
from forward_models.protocol import ForwardModelError

TEST_FRACTION = 0.1


@contextmanager
def locked(folder: Path, name: str) -> Iterator[None]:
    """Be the only writer of a data set, with any interrupted replacement settled."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / f".{name}.lock", timeout=0))
        except Timeout:
            raise ForwardModelError(f"another `moyo index` is writing {name} in {folder}") from None
        pairs.settle(folder / f"{name}_test.h5")
        yield


class Seen:
    """A set of fingerprints in a temporary file, so that memory does not grow with the records."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA cache_size = -8192; PRAGMA journal_mode = OFF; "
            "CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID"
        )

    def add(self, digest: bytes) -> bool:
        """Whether it is new."""
        try:
            return bool(self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount)
        except sqlite3.OperationalError as error:
            raise OSError(f"{error}, in the folder for temporary files") from error

    def close(self) -> None:
        self._database.close()


def kept(old: IndexedDataset, name: str, stored: Any, given: Any) -> Any:
    """A setting that adding cannot change."""
    if None not in (stored, given) and stored != given:
        raise ForwardModelError(
            f"{old} were made with --{name} {stored}, not {given}: use the same value, or pass --replace"
        )
    return given if stored is None else stored
