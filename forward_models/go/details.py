"""What a data set says about each game besides its moves. A key that an older data set lacks reads as empty."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.go import ranks, rules

BOTH = 0
# The keys of versions 2 and 3, with the values that an older game has.
NEWER_KEYS = {"territory": np.zeros(0, np.int8), "learn_from": np.int8(BOTH), "rules": ""}
BLOCK = 4096  # games read at a time


def column(dataset: IndexedDataset, key: str, convert: Callable[[Any], Any], dtype: type) -> np.ndarray:
    out: np.ndarray = np.empty(len(dataset), dtype)
    for start in range(0, len(dataset), BLOCK):
        out[start : start + BLOCK] = [*map(convert, dataset.column(key, start, start + BLOCK, NEWER_KEYS.get(key)))]
    return out


def tables(dataset: IndexedDataset) -> Iterator[dict[str, Any]]:
    """The `stones` and `setup` of each game."""
    for start in range(0, len(dataset), BLOCK):
        columns = (dataset.column(key, start, start + BLOCK) for key in ("stones", "setup"))
        for stones, setup in zip(*columns, strict=True):
            yield {"stones": stones, "setup": setup}


def strengths(dataset: IndexedDataset, side: str) -> np.ndarray:
    return column(dataset, f"{side}_rank", ranks.strength_or_default, np.int16)


def plain_name(name: str) -> str:
    """Servers ignore the letter case of names, and keyboards differ in how they compose accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def players(dataset: IndexedDataset) -> Counter[str]:
    """The number of games of each."""
    return Counter(name for side in ("black", "white") for name in column(dataset, side, str, object) if name)


def learned_sides(dataset: IndexedDataset, player: str | None) -> np.ndarray:
    """[games, 2]: whether Black's moves are samples, and whether White's are."""
    if player is not None:
        wanted = plain_name(player)
        sides = [column(dataset, side, lambda name: plain_name(name) == wanted, bool) for side in ("black", "white")]
        return np.column_stack(sides)
    only = column(dataset, "learn_from", int, np.int8)
    return np.column_stack([only != rules.WHITE, only != rules.BLACK])
