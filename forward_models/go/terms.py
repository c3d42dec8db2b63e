"""The komi, the rules and the players' gap in rank, as rows that kernels can read."""

from functools import cache

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.go import ranks, results, scoring
from forward_models.go.rules import COLOUR, POINT, WHITE
from forward_models.records import details

KO_RULES = (scoring.SIMPLE, scoring.POSITIONAL, scoring.SITUATIONAL)
SIMPLE_KO, POSITIONAL_KO, SITUATIONAL_KO = range(3)
COMPENSATIONS = (scoring.NONE, scoring.FULL, scoring.ALL_BUT_ONE)
NO_COMPENSATION, FULL_COMPENSATION, ALL_BUT_ONE = range(3)
MOST_KOMI = 1e6  # more could overflow
_SWITCHES = ("territory", "taxes_seki", "suicide", "button")
TERMS = np.dtype(
    [
        ("komi", np.float32),
        ("rank_gap", np.float32),  # by how many stones White is the stronger player
        ("ko", np.int8),
        ("compensation", np.int8),
        *((name, np.bool_) for name in _SWITCHES),
    ]
)
KOMI_SPREAD = 0.28  # points for each line of the board: on 19 lines, shifts then have a deviation of about 10
GOLDEN_RATIO = (1 + 5**0.5) / 2


def terms_of(komi: float, rules: scoring.Scoring, rank_gap: float = 0) -> tuple[float, ...]:
    """A row of TERMS."""
    switches = (getattr(rules, name) for name in _SWITCHES)
    komi = min(max(komi, -MOST_KOMI), MOST_KOMI)
    return komi, rank_gap, KO_RULES.index(rules.ko), COMPENSATIONS.index(rules.compensation), *switches


def handicap_of(stones: np.ndarray, setup: int, size: int) -> int:
    """Black's stones before White's first turn, as setup or as moves. A problem with white stones has none.

    A record's `HA` is often missing or wrong.
    """
    first_white = int(np.argmax(np.append(stones[:, COLOUR], WHITE) == WHITE))
    count = 0 if first_white < setup else int((stones[:first_white, POINT] != size * size).sum())
    return count if count > 1 else 0


def komi_shifts(games: np.ndarray, plies: np.ndarray, size: int) -> np.ndarray:
    """Whole points, from a logistic distribution. A position always gets the same, so a teacher is asked only once."""
    uniform = ((games * GOLDEN_RATIO + plies * 2**0.5) % 1).clip(1e-3, 1 - 1e-3)
    return np.rint(KOMI_SPREAD * size * np.log(uniform / (1 - uniform))).astype(np.float32)


class RecordedTerms:
    """Those of each game of a data set. A game that names no komi or rules has the usual komi and Japanese rules."""

    def __init__(self, dataset: IndexedDataset, setup: np.ndarray, size: int, strengths: np.ndarray) -> None:
        """`strengths` is [games, 2], Black's and White's, or NaN."""
        komi = details.column(dataset, "komi", results.komi, np.float32)
        self.lacks_komi = np.isnan(komi)
        self.rows, self._area_bonus = np.empty(len(dataset), TERMS), np.zeros(len(dataset), np.int16)
        named = cache(scoring.named)
        for start in range(0, len(dataset), details.BLOCK):
            stop = min(start + details.BLOCK, len(dataset))
            pairs = zip(dataset.column("stones", start, stop), dataset.column("rules", start, stop, ""), strict=True)
            for game, (stones, name) in enumerate(pairs, start):
                handicap, rules = handicap_of(stones, setup[game], size), named(name) or scoring.JAPANESE
                given = results.usual_komi(handicap) if self.lacks_komi[game] else komi[game]
                black, white = strengths[game].tolist()
                self.rows[game] = terms_of(given, rules, ranks.gap(black, white, handicap))
                self._area_bonus[game] = rules.area_bonus(handicap)

    def komi(self, games: np.ndarray | int, by_area: bool) -> np.ndarray:
        """`by_area` adds what makes up for the handicap stones, which count as points then."""
        return self.rows["komi"][games] + self._area_bonus[games] * by_area
