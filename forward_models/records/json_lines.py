"""Games as `moyo match` and self-play write them: a JSON object on each line. docs/formats.md gives its keys."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from forward_models.games.base import BatchedGame
from forward_models.protocol import Unusable

FILE = "games.jsonl"


class Line(NamedTuple):
    actions: list[int | str]
    names: tuple[str, str]  # of player 0 and player 1
    outcome: float  # for player 0
    opening: int  # how many of the first moves were random
    keys: dict[str, Any]  # all of them


def deal_and_returns(game: BatchedGame, seed: int, returns: list[float]) -> dict[str, Any]:
    """What a line needs besides, for a game with chance and for one that is no duel."""
    return ({"seed": seed} if game.has_chance else {}) | ({} if game.is_duel else {"returns": returns})


def is_json(data: bytes) -> bool:
    return data[:100].removeprefix(BOM_UTF8).lstrip().removeprefix(b"{").lstrip().startswith(b'"')


def has_games(data: bytes) -> bool:
    """A run folder has other JSON too."""
    objects = (line for line in data.removeprefix(BOM_UTF8).splitlines() if line.lstrip().startswith(b"{"))
    return any(b'"actions"' in line or b'"players"' in line for line in objects)


def last_start(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def games(data: bytes, game_names: Sequence[str]) -> Iterator[Line | Unusable]:
    """`game_names` are those that a line may give for this game."""
    for text in filter(bytes.strip, data.splitlines()):
        try:
            yield _game(json.loads(text), game_names)
        except Unusable as reason:
            yield reason
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
            yield Unusable("a damaged line of JSON", text[:40].decode(errors="replace"))


def _game(line: dict[str, Any], game_names: Sequence[str]) -> Line:
    if (named := line.get("game", game_names[0])) not in game_names:
        raise Unusable(f"a game of {named[:60]}")
    if "actions" not in line:
        raise Unusable("a line without actions")
    if not (isinstance(actions := line["actions"], list) and all(type(action) in (int, str) for action in actions)):
        raise TypeError("actions")
    if line.get("player", 0) not in (0, 1):
        raise ValueError("player")
    first, second = map(str, line.get("players", ("", "")))
    is_swapped, score = line.get("player", 0) == 1, math.nan if line.get("score") is None else float(line["score"])
    score = max(min(score, 1.0), -1.0) if math.isfinite(score) else math.nan
    drawn = line.get("opening", "").split()
    opening = len(drawn) if drawn == list(map(str, actions[: len(drawn)])) else 0
    if is_swapped:
        return Line(actions, (second, first), -score + 0.0, opening, line)
    return Line(actions, (first, second), score, opening, line)
