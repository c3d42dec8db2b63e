"""Cuts PGN and JSON lines into pieces of whole games, in UTF-8 or in PGN's own bytes. So a file may have any size."""

import codecs
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from forward_models.data import sources
from forward_models.data.sources import Entry
from forward_models.records import json_lines, pgn
from forward_models.records.format import UNSUPPORTED

PIECE_BYTES = 2**19
BLOCK_BYTES = 2**16  # that are read at once, and so lost where a download has broken off
MAX_GAME_BYTES = 16 * 2**20
TOO_LONG = f"over {MAX_GAME_BYTES >> 20} MiB without a new game"
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF16_LE: "utf-16"}
_MARKS |= {codecs.BOM_UTF16_BE: "utf-16"}


def _blocks(file: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    blocks = iter(partial(getattr(file, "read1", file.read), BLOCK_BYTES), b"")
    if not (first := next(blocks, b"")):
        return
    if encoding := encoding or next((name for mark, name in _MARKS.items() if first.startswith(mark)), None):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield from filter(None, (decoder.decode(block).encode() for block in itertools.chain([first], blocks)))
    else:
        yield from itertools.chain([first], blocks)


def _cutter(name: str, head: bytes) -> Callable[[bytes], int] | None:
    if json_lines.is_json(head):
        return json_lines.last_start if json_lines.has_games(head) else None
    if name.lower().endswith(".pgn") or (pgn.has_a_tag(head) and b"\0" not in head):
        return pgn.last_start
    return None


def pieces(encoding: str | None, name: str, file: IO[bytes], size: int) -> Iterator[Entry]:
    blocks, data, continues = _blocks(file, encoding), b"", False
    failure: Exception | None = None
    cut, is_over = None, False
    while not is_over:
        parts, wanted = [data], max(PIECE_BYTES, len(data))  # doubling keeps the search for a cut linear
        try:
            while wanted > 0 and not is_over:
                parts.append(block := next(blocks, b""))
                wanted, is_over = wanted - len(block), not block
        except sources.READ_ERRORS as error:
            failure, is_over = error, True
        data = b"".join(parts)
        if not (cut := cut or _cutter(name, data[:BLOCK_BYTES])) or not (continues or data.strip()):
            if failure is None:
                yield Entry(name, problem=UNSUPPORTED if data.strip() else "empty file")
            break
        end = len(data) if is_over and failure is None else cut(data)
        if end:
            yield Entry(name, data[:end], continues=continues)
            data, continues = data[end:], True
        elif len(data) > MAX_GAME_BYTES:
            yield Entry(name, problem=TOO_LONG, continues=continues)
            return
    if failure is not None:
        raise failure
