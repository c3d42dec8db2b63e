"""DarkForest's data files: torchnet's NAME.idx, and NAME.bin with one object of Torch7's serialization an entry.

The `torchfile` package would do, but it trusts a file's sizes and strides, so a damaged one can crash it.
"""

import io
import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.data.sources import DAMAGED, MAX_FILE_BYTES, TOO_LARGE, Entry

MAGIC, VERSION, TABLES = 0x584449544E54, 1, 8
HEADER = 6  # int64s
NIL, NUMBER, STRING, TABLE, TORCH, BOOLEAN = range(6)


def read_pair(index: Path) -> Iterator[Entry]:
    """Each entry's SGF text. A pair whose name says train or test keeps that side."""
    sides = re.findall(r"(?<![a-z])(train|test)(?![a-z])", index.stem.lower())
    partition = sides[-1] if sides else None
    try:
        offsets = _offsets(index)
        with partner(index).open("rb") as file:
            for number, (start, stop) in enumerate(itertools.pairwise(offsets), 1):
                name = f"{index}/{number}"
                if stop - start > MAX_FILE_BYTES:
                    yield Entry(name, problem=TOO_LARGE)
                    continue
                file.seek(start)
                yield _entry(name, file.read(stop - start), partition)
    except (OSError, ValueError) as error:
        yield Entry(str(index), problem=DAMAGED, detail=str(error))


def partner(path: Path) -> Path:
    """The other file of the pair."""
    suffix = ".bin" if path.suffix.lower() == ".idx" else ".idx"
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def _offsets(index: Path) -> np.ndarray:
    words = np.memmap(index, "<i8", "r")
    if len(words) < HEADER or words[:4].tolist() != [MAGIC, VERSION, TABLES, 1]:
        raise ValueError("not a torchnet index of tables")
    count, dimensions = words[4:HEADER].tolist()
    offsets = words[HEADER + count + 1 : HEADER + 2 * (count + 1)]
    if len(words) != HEADER + 2 * (count + 1) + dimensions or (np.diff(offsets, prepend=0) < 0).any():
        raise ValueError("the index does not match its header")
    return offsets


def _entry(name: str, data: bytes, partition: str | None) -> Entry:
    try:
        found = _Reader(data).value()
        game = found.get(b"table", found)
        content, filename = game[b"content"], game.get(b"filename")
        if isinstance(filename, bytes):
            name = f"{name}/{filename.decode(errors='replace')}"
        return Entry(name, b"" + content, partition=partition)
    except (struct.error, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        return Entry(name, problem=DAMAGED, detail=f"not a table with the bytes of a game as `content`: {error!r}")


class _Reader:
    """Strings, and tensors of bytes, come out as bytes."""

    def __init__(self, data: bytes) -> None:
        self._file, self._seen = io.BytesIO(data), dict[int, Any]()

    def _number(self, code: str = "i") -> Any:
        return struct.unpack(f"<{code}", self._file.read(struct.calcsize(code)))[0]

    def _bytes(self, code: str = "i") -> bytes:
        length = self._number(code)
        if len(data := self._file.read(length)) != length:
            raise ValueError("cut short")
        return data

    def value(self) -> Any:
        kind = self._number()
        if kind == NIL:
            return None
        if kind in (NUMBER, BOOLEAN):
            return self._number("d" if kind == NUMBER else "i")
        if kind == STRING:
            return self._bytes()
        if kind not in (TABLE, TORCH):
            raise ValueError(f"an object of type {kind}")
        if (number := self._number()) not in self._seen:
            self._seen[number] = self._table() if kind == TABLE else self._torch_object()
        return self._seen[number]

    def _table(self) -> dict[Any, Any]:
        return {self.value(): self.value() for _ in range(self._number())}

    def _torch_object(self) -> bytes:
        name = self._bytes()
        name = self._bytes() if name.startswith(b"V ") else name
        if name in (b"torch.ByteStorage", b"torch.CharStorage"):
            return self._bytes("q")
        if name not in (b"torch.ByteTensor", b"torch.CharTensor") or self._number() != 1:
            raise ValueError(f"a {name.decode(errors='replace')} that is not a row of bytes")
        length, stride, first = (self._number("q") for _ in range(3))
        if first < 1 or len(data := self.value()[first - 1 :: stride][:length]) != length:
            raise ValueError("a tensor that is larger than its storage")
        return data
