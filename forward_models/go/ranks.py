"""Free-form ranks, as servers and editors write them."""

import re
import unicodedata

_NUMERALS = str.maketrans("初一二三四五六七八九초", "11234567891")
_PROFESSIONAL = re.compile(
    r"\d\s*p\b|\bp\s*\d|\bpro|职业|職業|プロ|프로|名人|本因坊|棋[聖圣]|十段|天元|王座|碁聖"
    r"|meijin|honinbo|kisei|judan|tengen|\boza\b|gosei|mingren|tianyuan|guksu"
)
_GRADE = re.compile(r"(\d+)(?:st|nd|rd|th)?[\s-]*(?:(d|段|단)|k|级|級|급)")


def garbled(rank: str) -> bool:
    """Whether it looks like a rank that was read in the wrong encoding."""
    text = _normalized(rank)
    return not (text.isascii() or _PROFESSIONAL.search(text) or _GRADE.search(text))


def _normalized(rank: str) -> str:
    return unicodedata.normalize("NFKC", rank).lower().split("&")[0].translate(_NUMERALS)


def dan(rank: str) -> int:
    """1 to 9. Kyu and unknown ranks count as 1, professionals as 9, and a team as its first player."""
    text = _normalized(rank)
    if _PROFESSIONAL.search(text):
        return 9
    grade = _GRADE.search(text)
    return min(max(int(grade[1]), 1), 9) if grade and grade[2] else 1
