"""The record of a game of Go that a match, self-play or a user's program has written as a line of JSON."""

import math
from typing import Any

from forward_models.go import games, notation, rules, sgf
from forward_models.protocol import Unusable
from forward_models.records.json_lines import Line


def _coordinates(move: object, size: int) -> str:
    try:
        point = notation.point_of(move, size) if isinstance(move, str) else move
    except ValueError:
        point = None
    if type(point) is not int or not 0 <= point <= size * size:
        raise Unusable("point off the board", str(move)[:20])
    return notation.coordinates(point, size)


def _main_line(game: Line) -> list[sgf.Node]:
    """The colours alternate, and after handicap stones White begins."""
    line, setup = game.keys, game.keys.get("setup", [])
    size = line.get("board_size", rules.USUAL_SIZE)  # as in SGF
    if not (isinstance(size, int) and rules.MIN_SIZE <= size <= rules.MAX_SIZE and isinstance(setup, list)):
        raise Unusable("a line with a bad board_size or setup")
    winner = "?" if math.isnan(game.outcome) else "0" if not game.outcome else "B+" if game.outcome > 0 else "W+"
    root = {"SZ": size, "PB": game.names[0], "PW": game.names[1], "RE": line.get("result", winner)}
    root |= {"KM": line.get("komi", ""), "RU": line.get("rules", ""), games.RANDOM_MOVES: game.opening}
    nodes: list[sgf.Node] = [{key: [str(value).replace("\\", "\\\\")] for key, value in root.items()}]
    nodes[0]["AB"] = [_coordinates(point, size) for point in setup] or [""]
    return nodes + [
        {"BW"[(ply + bool(setup)) % 2]: [_coordinates(move, size)]} for ply, move in enumerate(game.actions)
    ]


def record_of(game: Line, size: int | None) -> dict[str, Any] | Unusable:
    try:
        return games.record_of(_main_line(game), size)
    except Unusable as reason:
        return reason
