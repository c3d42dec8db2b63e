"""A teacher's outputs in an SQLite file, each under a hash of the teacher and of its input."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from framework.errors import UsageError

APPLICATION = int.from_bytes(b"Moyo")
TEMPORARY_BYTES = 2**31  # at most, where no file is named
PATIENCE = 600  # seconds, for the other ranks and runs that write to the file


class KeptOutputs:
    """Without a file, they are kept until it is closed."""

    def __init__(self, name: str | None) -> None:
        self._name, self._room = name, float("inf") if name else TEMPORARY_BYTES
        with self._reporting():
            if name:
                (path := Path(name).expanduser().absolute()).parent.mkdir(parents=True, exist_ok=True)
            self._file = sqlite3.connect(path if name else "", timeout=PATIENCE, check_same_thread=False)
        try:
            self._claim()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error, OSError) as error:
            where = f"--teacher_outputs {self._name}" if self._name else "the temporary file of the teacher's outputs"
            raise UsageError(f"cannot use {where}: {error}") from None

    def _claim(self) -> None:
        with self._reporting(), self._file as file:
            file.execute("BEGIN IMMEDIATE")
            if file.execute("PRAGMA application_id").fetchone()[0] == APPLICATION:
                return
            if file.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("it is the database of another program")
            file.execute(f"PRAGMA application_id = {APPLICATION}")
            file.execute("CREATE TABLE outputs (input BLOB PRIMARY KEY, output BLOB)")

    def find(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        with self._reporting():
            rows = (self._file.execute("SELECT * FROM outputs WHERE input = ?", [key]).fetchone() for key in keys)
            return {key: zlib.decompress(output) for key, output in filter(None, rows)}

    def add(self, outputs: Mapping[bytes, bytes]) -> None:
        rows = [(key, zlib.compress(output, 1)) for key, output in outputs.items()]  # which also adds a checksum
        self._room -= sum(len(key) + len(output) for key, output in rows)
        if rows and self._room > 0:
            with self._reporting(), self._file as file:
                file.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)

    def close(self) -> None:
        self._file.close()
