"""Komi and results, as servers and editors write them."""

import math
import re
import unicodedata
from functools import lru_cache

from forward_models.go.rules import BLACK, WHITE

MAX_KOMI = 150  # points; some servers write hundredths, as in 750
ALL_STONES = 300  # points; a count in stones that gives more is the winner's total, and no margin
UNREADABLE = "?"
# Such as 6.5, 6,5, .5, 3 3/4 子, 1又1/4子, 6目半 and 2집반.
_AMOUNT = (
    r"(?=[\d半반]|[.,]\d)(?:(?P<number>\d{0,5}[.,]\d+|\d{1,5})(?![\d/]))?[\s又]*(?:(?P<above>[13])/(?P<below>[24]))?\s*"
    r"(?P<half>[半반])?(?P<unit>points?|pts?|stones?|zi|[目子집点點])?(?P<and_half>[半반])?"
)
_STONES = ("子", "zi", "stone", "stones")
_KOMI = re.compile(rf"(?P<minus>[-−]\s*)?{_AMOUNT}")
_REVERSE = re.compile("reverse|逆|倒|역")
_NUMERALS = str.maketrans("一二三四五六七八九", "123456789")
_NO_KOMI = re.compile(r"|none|no komi|なし|无|無|없음")
_SIDES = {"b": BLACK, "黑": BLACK, "黒": BLACK, "흑": BLACK, "w": WHITE, "白": WHITE, "백": WHITE}
_WIN = re.compile(r"([bw])(?:lack|hite)?\s*(?:\+|wins?\b|won\b|\d)|([黑黒白흑백])[^负負패]*?[胜勝승+]")
_LOSS = re.compile(r"([bw])(?:lack|hite)\s+(?:resign|los[et])|([黑黒白흑백]).*?[负負패]")
_COUNTED = re.compile(rf"(?:\+|\bby|[胜勝黑黒白흑백]|番)\s*{_AMOUNT}\s*(?:[胜勝]ち?|승)?\??$")
_RESIGNED = re.compile(r"\+\s*r|resign|中[盘盤押]|불계")
_DRAW = re.compile(r"(?:0|draw|jigo|和棋?|持碁|무승부)$")


def _plain(text: str) -> str:
    spaced = re.sub("[½¼¾]", r" \g<0>", text[:100])  # or 6½ would become 61/2
    spaced = re.sub(r"(\d?)十(\d?)", lambda tens: f"{tens[1] or 1}{tens[2] or 0}", spaced.translate(_NUMERALS))
    return unicodedata.normalize("NFKC", spaced).replace("\N{FRACTION SLASH}", "/").strip().lower()


def _amount(found: re.Match[str]) -> float:
    value = float((found["number"] or "0").replace(",", "."))
    if found["above"]:
        value += int(found["above"]) / int(found["below"])
    return value + 0.5 if found["half"] or found["and_half"] else value


def _in_points(value: float, unit: str | None) -> float:
    """Chinese records count in stones, of two points each. Only those come in quarters."""
    return 2 * value if unit in _STONES or value % 0.5 == 0.25 else value


@lru_cache(4096)
def komi(text: str) -> float:
    """In points: 0 if the record has none, and NaN if it cannot be read."""
    if _NO_KOMI.fullmatch(text := _plain(text)):
        return 0.0
    if not (found := _KOMI.search(text)):
        return math.nan
    if re.search(r"\d", text[found.end() :]):
        return math.nan
    value = _amount(found)
    value = value / 100 if value > MAX_KOMI else value
    # A komi such as 6.75 is in points: no more stones than four have ever been given.
    value = _in_points(value, found["unit"]) if 2 < value < 4 or found["unit"] else value
    if value > MAX_KOMI:
        return math.nan
    return -value if found["minus"] or _REVERSE.search(text) else value


def usual_komi(handicap: int) -> float:
    """What stands in for one that cannot be read."""
    return 0.5 if handicap else 6.5


@lru_cache(4096)
def winner(text: str) -> float:
    """BLACK, WHITE, 0 for a draw, or NaN for no result."""
    text = _plain(text)
    for pattern, sign in ((_WIN, 1), (_LOSS, -1)):
        if found := pattern.match(text):
            return sign * _SIDES[found[1] or found[2]]
    return 0 if _DRAW.match(text) else math.nan


def margin(text: str) -> float | None:
    """Black's lead in points, if the game was counted."""
    if abs(winner(text)) == 1 and (found := _COUNTED.search(_plain(text))):
        points = _in_points(_amount(found), found["unit"])
        most = ALL_STONES if found["unit"] in _STONES else 1000
        return winner(text) * points if 0 < points < most else None
    return 0.0 if winner(text) == 0 else None


def resigned(text: str) -> bool:
    return abs(winner(text)) == 1 and bool(_RESIGNED.search(_plain(text)))
