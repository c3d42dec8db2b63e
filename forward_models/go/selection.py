"""Which games an import keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from forward_models.go import ranks, rules


@dataclass(frozen=True)
class Filters:
    min_strength: int | None = None  # as `ranks.strength` counts, for both players
    min_moves: int = 1
    max_handicap: int | None = None

    def objection(self, record: Mapping[str, Any], size: int) -> str | None:
        moves = record["stones"][record["setup"] :]
        if self.min_moves and (moves[:, rules.POINT] == size * size).all():
            return "no moves"
        if len(moves) < self.min_moves:
            return "below --min_moves"
        if self.max_handicap is not None and handicap(record, size) > self.max_handicap:
            return "above --max_handicap"
        if self.min_strength is not None:
            for strength in map(ranks.strength, (record["black_rank"], record["white_rank"])):
                if strength is None:
                    return "no rank, with --min_rank"
                if strength < self.min_strength:
                    return "below --min_rank"
        return None


def handicap(record: Mapping[str, Any], size: int) -> int:
    """Black's lead in stones when White first plays. `HA` is often missing or wrong, and some play it as moves."""
    stones = record["stones"]
    colours = np.where(stones[:, rules.POINT] == size * size, rules.EMPTY, stones[:, rules.COLOUR])
    white = np.flatnonzero(colours[record["setup"] :] == rules.WHITE)
    lead = int(colours[: record["setup"] + white[0]].sum() if len(white) else colours.sum())
    return lead if lead > 1 else 0
