"""The words, numbers and arrays of a KataGo file, read in bounded pieces.

The file is text, separated by white space. An array is either more text, or `@BIN@` and little-endian float32.
"""

import io
import math
import re

import numpy as np
import torch

from bundles.errors import BundleError

MAX_WEIGHTS = 500_000_000
LOOKAHEAD, PIECE = 1024, 2**20  # bytes
NUMBER_BYTES = 64  # at most, on average, for a number in text
_WORD = re.compile(rb"\s{0,256}(\S{1,256})(?!\S)")
_BINARY = re.compile(rb"\s{0,256}@BIN@")


class Unsupported(BundleError):
    """A network that may be whole. The message continues a sentence that begins with the file's name."""


class Tokens:
    """Anything unexpected is a ValueError."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._ahead, self._weights = stream, b"", 0

    def _look(self, length: int) -> bytes:
        if len(self._ahead) < length:
            self._ahead += self._stream.read(length - len(self._ahead))
        return self._ahead

    def word(self) -> str:
        if not (found := _WORD.match(self._look(LOOKAHEAD))):
            raise ValueError("it has no word where one is due" if self._ahead.strip() else "it ends too soon")
        self._ahead = self._ahead[found.end() :]
        return found[1].decode("latin-1")

    def integer(self, least: int = 0) -> int:
        word = self.word()
        if not re.fullmatch(r"[0-9]{1,18}", word) or int(word) < least:
            raise ValueError(f"it has {word[:40]!r} where a whole number of at least {least} is due")
        return int(word)

    def positive(self) -> float:
        if not 0 < (number := float(self.word())) < math.inf:
            raise ValueError(f"it has {number} where a positive number is due")
        return number

    def array(self, *shape: int) -> torch.Tensor:
        self._weights += (count := math.prod(shape))
        if self._weights > MAX_WEIGHTS:
            raise Unsupported(f"is too large: Moyo reads KataGo networks of up to {MAX_WEIGHTS:,} weights")
        if found := _BINARY.match(self._look(LOOKAHEAD)):
            self._ahead = self._ahead[found.end() :]
            values = self._binary(count)
        else:
            values = self._text(count)
        if not np.isfinite(values).all():
            raise ValueError("it has a weight that is not finite")
        return torch.from_numpy(values).view(shape)

    def _binary(self, count: int) -> np.ndarray:
        if len(data := self._look(4 * count)) < 4 * count:
            raise ValueError("it ends too soon")
        self._ahead = data[4 * count :]
        return np.frombuffer(data, "<f4", count).astype(np.float32)

    def _text(self, count: int) -> np.ndarray:
        parts = []
        while count:
            wanted = min(count, PIECE // NUMBER_BYTES)
            window = LOOKAHEAD + wanted * NUMBER_BYTES
            words = self._look(window).split(None, wanted)
            is_last = len(self._ahead) < window
            if len(words) < wanted or (len(words) == wanted and not (is_last or self._ahead[-1:].isspace())):
                raise ValueError("it ends too soon" if is_last else "an array of it is not a list of numbers")
            self._ahead = b"".join(words[wanted:])
            with np.errstate(over="ignore"):
                parts.append(np.array([_number(word) for word in words[:wanted]]).astype(np.float32))
            count -= wanted
        return np.concatenate(parts)

    def end(self) -> None:
        """Only at the end does gzip compare its checksum."""
        rest = self._look(PIECE)
        if rest.strip() or len(rest) >= PIECE:
            raise ValueError("it goes on after the network")


def _number(word: bytes) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f"it has {word[:40].decode('latin-1')!r} among the numbers of an array") from None
