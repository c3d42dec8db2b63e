"""What a data set says about each game besides its moves."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.records.format import RecordFormat, Stored

BLOCK = 4096  # games read at a time
OR = "|"  # between the spellings of one player's name


def column(
    dataset: IndexedDataset, key: str, convert: Callable[[Any], Any], dtype: type, default: Any = None
) -> np.ndarray:
    out: np.ndarray = np.empty(len(dataset), dtype)
    for start in range(0, len(dataset), BLOCK):
        out[start : start + BLOCK] = [*map(convert, dataset.column(key, start, start + BLOCK, default))]
    return out


def by_side(
    dataset: IndexedDataset, format: RecordFormat, ending: str, convert: Callable[[Any], Any], dtype: type
) -> np.ndarray:
    """[games, 2]: a column that each of the two players has."""
    return np.column_stack([column(dataset, side + ending, convert, dtype) for side in format.sides])


def moves_of(dataset: IndexedDataset, format: RecordFormat) -> Iterator[Stored]:
    """Each record, with only the keys of its moves."""
    for start in range(0, len(dataset), BLOCK):
        columns = (dataset.column(key, start, start + BLOCK) for key in format.move_keys)
        for values in zip(*columns, strict=True):
            yield dict(zip(format.move_keys, values, strict=True))


@lru_cache(2**14)
def plain_name(name: str) -> str:
    """Servers ignore the letter case of names, keyboards compose accents differently, and few agree on "Tal, M"."""
    return re.sub(" ?, ?", ",", " ".join(unicodedata.normalize("NFKC", name).casefold().split()))


def spellings(player: str) -> frozenset[str]:
    """Of --player, as `plain_name` gives them."""
    return frozenset(plain_name(name) for name in (player, *player.split(OR)) if name.strip())


def players(dataset: IndexedDataset, format: RecordFormat) -> Counter[str]:
    """The number of games of each."""
    return Counter(name for name in by_side(dataset, format, "", str, object).T.ravel() if name)
