"""Free-form ranks, as servers and editors write them."""

import math
import re
import unicodedata
from functools import lru_cache

from forward_models.protocol import ForwardModelError

STRONGEST_AMATEUR = 9
GRADES_A_STONE = 3  # among professionals
_NUMERALS = str.maketrans("初一二三四五六七八九초", "11234567891")
_PROFESSIONAL = re.compile(
    r"[\d段단]\s?p\b|\d\s?dp\b|\bp\s?\d|\bpro(?!v)|职业|職業|プロ|프로|名人|本因坊|棋[聖圣]|十段|天元|王座|碁聖|国手|國手|명인|국수|기성"
    r"|meijin|honinbo|kisei|judan|tengen|\boza\b|gosei|mingren|tianyuan|guksu|myeongin|qisheng"
    r"|kuksu|myungin|wangwi|chunwon|kiseong|ryusei"
)
_GRADE = re.compile(r"(?<!\d)(\d{1,2})(?:\.\d+)?(?:st|nd|rd|th)?[\s-]*(?:(d|段|단)|k|级|級|급)")
_TENS = re.compile(r"(\d?)十(\d?)(?=[级級])")  # 十段 is a title
_PROFESSIONAL_GRADE = re.compile(r"(?<!\d)[1-9](?=[\s-]*[pd段단])|(?<=\bp)\s?[1-9]")  # not a title's year or term
_AMATEUR = re.compile(r"\bama|アマ|业余|業餘|아마")
_LONGEST = 100  # characters that are looked at


def _normalized(rank: str) -> str:
    text = unicodedata.normalize("NFKC", rank[:_LONGEST]).lower().split("&")[0].translate(_NUMERALS)
    return _TENS.sub(lambda found: (found[1] or "1") + (found[2] or "0"), text)


@lru_cache(4096)
def strength(rank: str) -> int | None:
    """1 kyu is 0 and 1 dan is 1; 1p is 10, as is a bare title. None if unknown. A team counts as its first player."""
    text = _normalized(rank)
    if _PROFESSIONAL.search(text) and not _AMATEUR.search(text):
        digit = _PROFESSIONAL_GRADE.search(text)
        return STRONGEST_AMATEUR + (int(digit[0]) if digit else 1)
    if grade := _GRADE.search(text):
        return min(int(grade[1]), STRONGEST_AMATEUR) if grade[2] else 1 - int(grade[1])
    return None


def strength_or_default(rank: str) -> int:
    """An unknown rank counts as 1 dan."""
    return 1 if (found := strength(rank)) is None else found


def gap(black: float, white: float, handicap: int) -> float:
    """By how many stones White is the stronger. Where a strength is NaN, the handicap is all that is known of it."""
    if math.isnan(black + white):
        return handicap
    of_black, of_white = (
        min(each, STRONGEST_AMATEUR + (each - STRONGEST_AMATEUR) / GRADES_A_STONE) for each in (black, white)
    )
    return of_white - of_black


def name(strength: int) -> str:
    if strength > STRONGEST_AMATEUR:
        return f"{strength - STRONGEST_AMATEUR}p"
    return f"{strength}d" if strength > 0 else f"{1 - strength}k"


def from_flag(flag: str, text: str) -> int:
    """Its strength; a bare number is a dan."""
    found = strength(f"{text}d" if text.isdecimal() else text)
    if found is None:
        raise ForwardModelError(f"{flag} {text!r} is not a rank such as 3k, 5d or 1p")
    return found


def dan(rank: str) -> int:
    """1 to 9. Kyu and unknown ranks count as 1, and professionals as 9."""
    return min(max(strength_or_default(rank), 1), STRONGEST_AMATEUR)


def garbled(rank: str) -> bool:
    """Whether it looks like a rank that was read in the wrong encoding."""
    return not rank.isascii() and strength(rank) is None
