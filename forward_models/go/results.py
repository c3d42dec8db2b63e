"""Komi and results, as servers and editors write them."""

import math
import re
import unicodedata
from functools import lru_cache

from forward_models.go.rules import BLACK, WHITE

MAX_KOMI = 150  # points; Fox writes hundredths, as in 750
_IN_STONES = (2.25, 2.75, 3.25, 3.75)  # Chinese records count komi so; a stone is two points
_NUMBER = re.compile(r"-?\d{1,5}(?:[.,]\d+)?")
_SIDES = {"b": BLACK, "黑": BLACK, "黒": BLACK, "흑": BLACK, "w": WHITE, "白": WHITE, "백": WHITE}
_WIN = re.compile(r"([bw])(?:lack|hite)?\s*(?:\+|wins?\b|won\b|\d)|([黑黒白흑백])[^负負패]*?[胜勝승+]")
_LOSS = re.compile(r"([bw])(?:lack|hite)\s+(?:resign|los[et])|([黑黒白흑백]).*?[负負패]")
_COUNTED = re.compile(r"(?:\+|\bby|[胜勝])\s*(\d{1,3}(?:[.,]\d+)?)\s*(?:points?|pts?|目)?$")
_RESIGNED = re.compile(r"\+\s*r|resign|中[盘盤押]|불계")
_DRAW = re.compile(r"(?:0|draw|jigo|和棋?|持碁|무승부)$")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:100]).strip().lower()


@lru_cache(4096)
def komi(text: str) -> float:
    """In points; 0 if none can be read."""
    number = _NUMBER.search(_plain(text))
    value = float(number[0].replace(",", ".")) if number else 0.0
    value = value / 100 if abs(value) > MAX_KOMI else value
    return 2 * value if value in _IN_STONES else value


@lru_cache(4096)
def winner(text: str) -> float:
    """BLACK, WHITE, 0 for a draw, or NaN for no result."""
    text = _plain(text)
    for pattern, sign in ((_WIN, 1), (_LOSS, -1)):
        if found := pattern.match(text):
            return sign * _SIDES[found[1] or found[2]]
    return 0 if _DRAW.match(text) else math.nan


def margin(text: str) -> float | None:
    """Black's lead, if the game was counted."""
    if abs(winner(text)) == 1 and (found := _COUNTED.search(_plain(text))):
        return winner(text) * float(found[1].replace(",", "."))
    return 0.0 if winner(text) == 0 else None


def resigned(text: str) -> bool:
    return abs(winner(text)) == 1 and bool(_RESIGNED.search(_plain(text)))
