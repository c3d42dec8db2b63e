"""Which games an import keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from forward_models.go import ranks, rules
from forward_models.go.board import handicap_of
from forward_models.go.details import plain_name

SIDES = {"black": rules.BLACK, "white": rules.WHITE}


@dataclass(frozen=True)
class Filters:
    min_strength: int | None = None  # as `ranks.strength` counts, for both players
    min_moves: int = 1
    max_handicap: int | None = None
    max_strength: int | None = None
    player: str | None = None  # with one, the ranks are that player's alone

    def _sides(self, record: Mapping[str, Any]) -> list[str]:
        wanted = self.player and plain_name(self.player)
        return [side for side in SIDES if self.player is None or plain_name(record[side]) == wanted]

    def marked(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """A record that is kept, with the side whose moves are its samples."""
        return {**record, "learn_from": np.int8(sum(SIDES[side] for side in self._sides(record)))}

    def objection(self, record: Mapping[str, Any], size: int) -> str | None:
        moves = record["stones"][record["setup"] :]
        if self.min_moves and (moves[:, rules.POINT] == size * size).all():
            return "no moves"
        if len(moves) < self.min_moves:
            return "below --min_moves"
        if self.max_handicap is not None and handicap(record, size) > self.max_handicap:
            return "above --max_handicap"
        if not (sides := self._sides(record)):
            return "not a game of --player"
        for flag, limit, sign in (("--min_rank", self.min_strength, -1), ("--max_rank", self.max_strength, 1)):
            for strength in [ranks.strength(record[f"{side}_rank"]) for side in sides if limit is not None]:
                if strength is None:
                    return f"no rank, with {flag}"
                if sign * (strength - (limit or 0)) > 0:
                    return f"{'above' if sign > 0 else 'below'} {flag}"
        return None


def handicap(record: Mapping[str, Any], size: int) -> int:
    return handicap_of(record["stones"], int(record["setup"]), size)
