"""What the records of the Fox server mean, where that is not what SGF says."""

import re
from collections.abc import Sequence

from forward_models.go import scoring
from forward_models.go.sgf import Node

_IN_STONES = {225: 4.5, 275: 5.5, 325: 6.5, 350: 7.0, 375: 7.5}  # hundredths of a stone, and their points
_EVEN = 5  # points of komi, which Fox leaves in the record of a handicap game


def wrote(nodes: Sequence[Node]) -> bool:
    """Its records name GNU Go first. Older ones name only that, but GNU Go itself never leaves `GN` empty."""
    programs = [name.strip() for node in nodes[:2] for name in node.get("AP", ())]
    return "foxwq" in programs or ("GNU Go:3.8" in programs and any(node.get("GN") == [""] for node in nodes[:2]))


def komi(stated: str, rules: str, stated_handicap: str, stones: int) -> str:
    """Fox writes hundredths, or 0 for the usual komi. `HA[1]` is a game without komi."""
    if not re.fullmatch(r"-?\d{1,5}", stated := stated.strip() or "0"):
        return stated
    number = int(stated)
    points = _IN_STONES.get(number, number / 100 if abs(number) >= 25 else number)
    if (stones and points >= _EVEN) or (not points and (stones or stated_handicap not in ("", "0"))):
        return "0.5"
    is_chinese = scoring.named(rules) in (scoring.CHINESE, scoring.CHINESE_WITH_SUPERKO)
    return f"{points or (7.5 if is_chinese else 6.5):g}"


def placed_otherwise(handicap: int, date: str) -> bool:
    """Until 2018, its sixth stone and the one opposite stood at the top and the bottom."""
    return handicap in (6, 7) and date[:4] < "2018"
