"""The ways to count a game. Moves are legal or not by the same rules under all of them."""

import re
from typing import NamedTuple

FULL, ALL_BUT_ONE, NONE = "N", "N-1", "0"  # as KataGo names the compensations


class Scoring(NamedTuple):
    territory: bool = False  # else area
    compensation: str = NONE  # White's points for N handicap stones

    def bonus(self, handicap: int) -> int:
        return {FULL: handicap, ALL_BUT_ONE: max(handicap - 1, 0), NONE: 0}[self.compensation]

    def name(self) -> str:
        return "Japanese" if self.territory else {FULL: "Chinese", ALL_BUT_ONE: "AGA", NONE: "NZ"}[self.compensation]


CHINESE, JAPANESE = Scoring(False, FULL), Scoring(True)
_NAMES = {
    "japan|korea|(jp|kr)$|日[本韓韩]|韩国|韓國|한국": JAPANESE,
    "chin|cn$|中[国國]|goe$|ing$": CHINESE,
    "aga(?!.*button)|bga$|french$": Scoring(False, ALL_BUT_ONE),
    "nz$|new.?zealand|tromp": Scoring(),
}


def named(text: str) -> Scoring | None:
    """As records, KGS and KataGo name the rules."""
    return next((scoring for pattern, scoring in _NAMES.items() if re.match(pattern, text.strip().lower())), None)
