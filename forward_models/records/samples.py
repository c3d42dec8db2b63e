"""What the forward models over the records of all games share: which moves are samples, their order, and their keys."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.shuffle import MixedShuffle, Rows, WindowShuffle
from forward_models.protocol import ForwardModelError
from forward_models.records import details
from forward_models.records.format import BOTH, RecordFormat, Stored
from forward_models.records.record import Record, StoredRow

KEYS = ("s", "a", "mask", "mover", "rank", "symmetry", "ply", "record")


class Settings(Protocol):
    player: str | None
    min_time: float | None
    mix: Sequence[float]
    data_augmentation: bool
    num_forward_models: int | None


class Question(NamedTuple):
    """Positions for a teacher. They are not turned, so that one answer serves all symmetries."""

    s: np.ndarray
    mask: np.ndarray
    sources: np.ndarray  # for each action of the sample, and so each point in Go, the one that it has come from

    def as_entries(self) -> dict[str, np.ndarray]:
        return {f"teacher_{name}": part for name, part in zip(self._fields, self, strict=True)}

    @classmethod
    def taken_from(cls, sample: dict[str, np.ndarray]) -> Self:
        if missing := [f"teacher_{name}" for name in cls._fields if f"teacher_{name}" not in sample]:
            raise ForwardModelError(f"with a teacher, `read` must keep the entries {', '.join(missing)} of the batch")
        return cls(*(sample.pop(f"teacher_{name}") for name in cls._fields))


class RecordedSamples(ABC):
    """A batched forward model. Each position is used once before any is used again."""

    def __init__(self, dataset: IndexedDataset, format: RecordFormat, partition: str, opt: Settings) -> None:
        self.dataset, self.format = dataset, format
        self._augments = opt.data_augmentation and partition == "train"
        self._ranks = details.by_side(dataset, format, "_rank", format.rank_or_nan, np.float32)
        self._learned = self._learned_sides(opt.player) & self._slow_enough(opt.min_time)[:, None]

    def _learned_sides(self, player: str | None) -> np.ndarray:
        """[games, 2]: whether the moves of player 0 are samples, and whether those of player 1 are."""
        if player is None:
            only = details.column(self.dataset, "learn_from", int, np.int8, BOTH)
            return np.column_stack([only >= 0, only <= 0])
        names = details.spellings(player)
        sides = details.by_side(self.dataset, self.format, "", lambda name: details.plain_name(name) in names, bool)
        if len(self.dataset) and not sides.any():
            raise ForwardModelError(self._no_such_player(player))
        return sides

    def _no_such_player(self, player: str) -> str:
        known = details.players(self.dataset, self.format)
        names = difflib.get_close_matches(player, known, 3) or [name for name, _ in known.most_common(3)]
        others = f", but it has games of {', '.join(map(repr, names))}" if names else ", nor any player's name"
        return (
            f"{self.dataset} has no game of --player {player!r}{others}. Both the training and the test games need some"
        )

    def _slow_enough(self, min_time: float | None) -> np.ndarray:
        if min_time is None:
            return np.ones(len(self.dataset), bool)
        seconds = details.column(self.dataset, "time_control", self.format.seconds, float, "")
        if len(self.dataset) and not (seconds >= min_time).any():
            raise ForwardModelError(
                f"{self.dataset} has no game of --min_time {min_time:g} or more; "
                f"{np.isnan(seconds).sum():,} of its {len(seconds):,} have no time control"
            )
        return seconds >= min_time

    def _shuffle_samples(self, counts: np.ndarray, opt: Settings, width: int, needing: str = "to learn from") -> None:
        """`counts` has each game's number of samples."""
        width = opt.num_forward_models or width
        if not counts.any():
            raise ForwardModelError(
                f"{self.dataset} has no positions {needing} in its {len(self.dataset)} games: index more games, "
                "or change --test_fraction"
            )
        self._shuffle: WindowShuffle | MixedShuffle = WindowShuffle(counts, width, self._load)
        if not opt.mix:
            return
        files = self.dataset.files()
        if len(opt.mix) != len(files):
            raise ForwardModelError(f"--mix has {len(opt.mix)} shares, but there are {len(files)} data sets")
        parts = []
        for path, rows in files:
            parts.append(part := np.zeros_like(counts))
            part[rows] = counts[rows]
            if not part.any():
                raise ForwardModelError(f"{path} has no positions for its share of --mix")
        self._shuffle = MixedShuffle([WindowShuffle(part, width, self._load) for part in parts], opt.mix)

    @abstractmethod
    def show_to(self, teacher: Any, replaced: Set[str]) -> None:
        """From now on, add a Question for the network with these options. The targets `replaced` may be left out."""

    @abstractmethod
    def _load(self, games: np.ndarray) -> Any:
        """What is kept in memory while these games are open."""

    def _column_of(self, games: np.ndarray, key: str) -> list[Any]:
        values = []
        for start in np.unique(games // details.BLOCK).tolist():
            ours = games[
                np.searchsorted(games, start * details.BLOCK) : np.searchsorted(games, (start + 1) * details.BLOCK)
            ]
            # A few games are quicker to fetch one by one, and many in one piece.
            for run in np.split(ours, np.flatnonzero(np.diff(ours) > 64) + 1):
                found = self.dataset.column(key, run[0], run[-1] + 1, self.format.newer_keys.get(key))
                values += [_own_copy(found[place]) for place in (run - run[0]).tolist()]
        return values

    def _record(self, game: int, known: Stored) -> Record:
        return Record(self.format, StoredRow(self.dataset, game, self.format.newer_keys, known))

    def _describe(self, games: np.ndarray, ply: np.ndarray, mover: np.ndarray, symmetry: np.ndarray) -> dict[str, Any]:
        numbers = {"mover": mover, "symmetry": symmetry, "ply": ply, "record": games}
        return {key: part.astype(np.int64) for key, part in numbers.items()} | {"rank": self._ranks[games, mover]}

    def __len__(self) -> int:
        return self._shuffle.total

    def plan(self, seed: int, start: int, count: int) -> list[Rows]:
        return self._shuffle.take(seed, start, count)


def _own_copy(value: Any) -> Any:
    """A view would keep all that was read with it in memory."""
    return value.copy() if isinstance(value, np.ndarray) else value
