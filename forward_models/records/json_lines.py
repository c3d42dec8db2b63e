"""Games as `moyo match` and self-play write them: a JSON object on each line. docs/formats.md gives its keys."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from forward_models.protocol import Unusable

FILE = "games.jsonl"


class Game(NamedTuple):
    actions: list[int | str]
    names: tuple[str, str]  # of player 0 and player 1
    outcome: float  # for player 0
    opening: int  # how many of the first moves were random
    line: dict[str, Any]


def is_json(data: bytes) -> bool:
    return data[:100].removeprefix(b"\xef\xbb\xbf").lstrip().removeprefix(b"{").lstrip().startswith(b'"')


def has_games(data: bytes) -> bool:
    """A run folder has other JSON too."""
    first = data.lstrip().partition(b"\n")[0]
    return b'"actions"' in first or b'"players"' in first


def last_start(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def games(data: bytes, game_name: str) -> Iterator[Game | Unusable]:
    for text in filter(bytes.strip, data.splitlines()):
        try:
            yield _game(json.loads(text), game_name)
        except Unusable as reason:
            yield reason
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
            yield Unusable("a damaged line of JSON", text[:40].decode(errors="replace"))


def _game(line: dict[str, Any], game_name: str) -> Game:
    if (named := line.get("game", game_name)) != game_name:
        raise Unusable(f"a game of {named[:60]}")
    if "actions" not in line:
        raise Unusable("a line without actions")
    if not (isinstance(actions := line["actions"], list) and all(type(action) in (int, str) for action in actions)):
        raise TypeError("actions")
    first, second = map(str, line.get("players", ("", "")))
    is_swapped, score = line.get("player", 0) == 1, math.nan if line.get("score") is None else float(line["score"])
    score = max(min(score, 1.0), -1.0) if math.isfinite(score) else math.nan
    drawn = line.get("opening", "").split()
    opening = len(drawn) if drawn == list(map(str, actions[: len(drawn)])) else 0
    if is_swapped:
        return Game(actions, (second, first), -score + 0.0, opening, line)
    return Game(actions, (first, second), score, opening, line)
