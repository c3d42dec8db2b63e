"""What indexing and training ask about the records of one game.

A record is stored as a dict. Every game's has text for each side's name and `SIDE_rank`, the text keys of `DETAILS`,
and `learn_from`. The moves are in keys of the game's own.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.sources import Entry
from forward_models.protocol import Unusable

Stored = Mapping[str, Any]
DETAILS = ("date", "result", "rules", "time_control", "site", "source")
BOTH = 0  # in `learn_from`; 1 is player 0 alone, and -1 player 1
MAX_MOVES = 10_000
UNSUPPORTED = "not a supported format"
TYPICAL_MOVES = 40  # of one player, by which time controls are compared, as Lichess does


def random_moves(text: str) -> int:
    """From the tag in which a match says how long its random opening is."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 5 else 0


class RecordFormat(ABC):
    """It is sent to the processes that read, so it must pickle."""

    game_name: str  # as --game takes it
    sides: tuple[str, str]  # the keys of the names of player 0 and player 1
    move_keys: tuple[str, ...]  # all that `fingerprint` and `length` look at
    newer_keys: Stored = {}  # those that older data sets lack, with the values that their games have
    derived_keys: tuple[str, ...] = ()  # those that `derived` gives

    def for_data_set(self, old: IndexedDataset | None) -> Self:
        """As it must be for a new data set, or to add to an old one."""
        return self

    def attributes(self) -> dict[str, Any]:
        """What a data set says about all its games."""
        return {"game": self.game_name}

    @property
    def title(self) -> str:
        """For the message that no game was usable."""
        return f"of {self.game_name}"

    def files(self, paths: Iterable[Path]) -> Iterator[Path]:
        """Those to give to `entries`."""
        return iter(paths)

    def bytes_in(self, path: Path) -> int:
        return os.path.getsize(path) if os.path.isfile(path) else 0

    @abstractmethod
    def entries(self, path: Path, encoding: str | None) -> Iterator[Entry]: ...

    @abstractmethod
    def read(self, entry: Entry, encoding: str | None) -> Iterator[dict[str, Any] | Unusable]:
        """For each game. Under `tags`, a record may have more details, which a data set does not keep."""

    def derived(self, record: Stored) -> Stored:
        """What a data set keeps beside a record, because training would be slow to work it out."""
        return {}

    @abstractmethod
    def fingerprint(self, record: Stored) -> bytes:
        """Of the moves. It decides a game's partition, so it must never change."""

    @abstractmethod
    def length(self, record: Stored) -> int: ...

    def has_moves(self, record: Stored) -> bool:
        return self.length(record) > 0

    def objection(self, record: Stored) -> str | None:
        """That of the game's own filters."""
        return None

    def is_garbled(self, record: Stored) -> bool:
        """Whether a rank seems to have been read in the wrong encoding."""
        return False

    @abstractmethod
    def rank(self, text: str) -> int | None:
        """A number that grows with a player's strength, if the text gives one."""

    @abstractmethod
    def rank_of_flag(self, flag: str, text: str) -> int: ...

    @abstractmethod
    def rank_group(self, rank: int) -> str:
        """The name under which it is counted and reported."""

    @abstractmethod
    def seconds(self, time_control: str) -> float:
        """That a player has for `TYPICAL_MOVES`; NaN if it is not known."""

    def handicaps(self, dataset: IndexedDataset) -> np.ndarray | None:
        """For each game, if this kind has any."""
        return None

    @abstractmethod
    def summary(self, dataset: IndexedDataset) -> dict[str, Any]:
        """What `moyo info` shows besides that of every game."""

    @abstractmethod
    def moves(self, record: Stored) -> list[int]: ...

    @abstractmethod
    def names(self, record: Stored) -> list[str]:
        """Of the moves."""

    @abstractmethod
    def state(self, record: Stored, ply: int) -> Any:
        """Before that move, as the user's code sees it."""

    def rank_or_nan(self, text: str) -> float:
        rank = self.rank(text)
        return np.nan if rank is None else rank
