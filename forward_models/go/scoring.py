"""The rule sets, as far as they differ in the count, in suicide and in ko."""

import re
from typing import NamedTuple

FULL, ALL_BUT_ONE, NONE = "N", "N-1", "0"  # as KataGo names the compensations
SIMPLE, POSITIONAL, SITUATIONAL = "simple", "positional", "situational"
UNSUPPORTED = "the group tax is not supported, and the button only in counting a record"


class Scoring(NamedTuple):
    territory: bool = False  # else area
    compensation: str = NONE  # White's points for N handicap stones
    taxes_seki: bool = False  # whether the eyes in a seki are nobody's
    suicide: bool = False  # of two stones or more
    button: bool = False  # half a point for the first to pass
    ko: str = POSITIONAL  # only KataGo's networks are told; Moyo's own moves always keep to positional superko

    def bonus(self, handicap: int) -> int:
        return {FULL: handicap, ALL_BUT_ONE: max(handicap - 1, 0), NONE: 0}[self.compensation]

    def area_bonus(self, handicap: int) -> int:
        """The bonus that gives about the same result when counting area, in which each handicap stone is a point."""
        return handicap if self.territory else self.bonus(handicap)

    def name(self) -> str:
        return "Japanese" if self.territory else {FULL: "Chinese", ALL_BUT_ONE: "AGA", NONE: "NZ"}[self.compensation]


CHINESE, JAPANESE = Scoring(False, FULL, ko=SIMPLE), Scoring(True, taxes_seki=True, ko=SIMPLE)
CHINESE_WITH_SUPERKO = CHINESE._replace(ko=POSITIONAL)
_NAMES = {
    "japan|korea|(jp|jpn|kr|kor)$|日[本韓韩]|韩国|韓國|한국|일본": JAPANESE,
    "chinese.?(kgs|ogs)": CHINESE_WITH_SUPERKO,
    "chin|(cn|chn)$|中[国國]|중국": CHINESE,
    r"(goe|ing)\b|[应應]氏": CHINESE_WITH_SUPERKO._replace(suicide=True),
    "aga.?button": Scoring(False, ALL_BUT_ONE, button=True, ko=SITUATIONAL),
    "aga|bga$|french$": Scoring(False, ALL_BUT_ONE, ko=SITUATIONAL),
    "nz$|new.?zealand": Scoring(suicide=True, ko=SITUATIONAL),
    "tromp": Scoring(suicide=True),
}
_KATAGO = re.compile(
    r"ko([a-z]+?)score(area|territory)(?:tax(none|seki|all))?sui([01])(button1)?(?:button0)?(?:whb(n-1|n|0))?"
)
_TAXED = re.compile(r"taxall|^ancient|^stone.?scoring")


def has_group_tax(text: str) -> bool:
    return bool(_TAXED.search(text.strip().lower()))


def ko_rule(text: str) -> str:
    return text.lower() if text.lower() in (SIMPLE, SITUATIONAL) else POSITIONAL


def named(text: str) -> Scoring | None:
    """As records, KGS and KataGo name the rules."""
    text = text.strip().lower()
    if has_group_tax(text):
        return None
    if found := _KATAGO.match(text):
        ko, kind, tax, suicide, button, compensation = found.groups()
        counting = kind == "territory", (compensation or NONE).upper(), tax == "seki"
        return Scoring(*counting, suicide == "1", bool(button), ko_rule(ko))
    return next((scoring for pattern, scoring in _NAMES.items() if re.match(pattern, text)), None)
