"""Which games an import keeps."""

import math
from dataclasses import dataclass
from functools import cached_property

from forward_models.protocol import Unusable
from forward_models.records.details import plain_name, spellings
from forward_models.records.format import BOTH, RecordFormat, Stored


@dataclass(frozen=True)
class Filters:
    min_rank: int | None = None  # as the format counts them, for both players
    max_rank: int | None = None
    player: str | None = None  # with one, the ranks are that player's alone
    min_moves: int = 1
    min_time: float | None = None

    @cached_property
    def _names(self) -> frozenset[str]:
        return spellings(self.player or "")

    def learn_from(self, record: Stored, format: RecordFormat) -> int:
        """The side whose moves are samples. It raises Unusable for a game that is not kept."""
        if self.min_moves and not format.has_moves(record):
            raise Unusable("no moves")
        if format.length(record) < self.min_moves:
            raise Unusable("below --min_moves")
        if objection := format.objection(record):
            raise Unusable(objection)
        if self.min_time is not None:
            if math.isnan(seconds := format.seconds(record["time_control"])):
                raise Unusable("no time control, with --min_time")
            if seconds < self.min_time:
                raise Unusable("below --min_time")
        sides = self._sides(record, format)
        if self.min_rank is not None or self.max_rank is not None:
            for side in sides:
                self._check_rank(format.rank(record[f"{side}_rank"]))
        if len(sides) == 2:
            return BOTH
        return 1 if sides[0] == format.sides[0] else -1

    def _sides(self, record: Stored, format: RecordFormat) -> tuple[str, ...]:
        if self.player is None:
            return format.sides
        if sides := tuple(side for side in format.sides if plain_name(record[side]) in self._names):
            return sides
        for name in (record[side] for side in format.sides):
            if any(_is_abbreviated(plain_name(name), wanted) for wanted in self._names):
                raise Unusable("not a game of --player, but of a similar name", name)
        raise Unusable("not a game of --player")

    def _check_rank(self, rank: int | None) -> None:
        if rank is None:
            raise Unusable(f"no rank, with {'--max_rank' if self.min_rank is None else '--min_rank'}")
        if self.min_rank is not None and rank < self.min_rank:
            raise Unusable("below --min_rank")
        if self.max_rank is not None and rank > self.max_rank:
            raise Unusable("above --max_rank")


def _is_abbreviated(one: str, other: str) -> bool:
    """As collections of chess have "Carlsen,M" beside "Carlsen,Magnus"."""
    short, long = sorted((one.rstrip("."), other.rstrip(".")), key=len)
    return "," in long and long.startswith(short) and len(short) >= long.index(",") > 0
