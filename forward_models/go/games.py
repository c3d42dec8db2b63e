"""From the bytes of a game file to records that replay."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath
from string import ascii_lowercase
from typing import Any

import charset_normalizer
import numpy as np
import pysgf

from forward_models.go import ranks, rules, sgf

UNSUPPORTED = "not a supported format"
COLOURS = {"B": rules.BLACK, "W": rules.WHITE}
SETUP = {"AE": rules.EMPTY, "AB": rules.BLACK, "AW": rules.WHITE}
DETAILS = {
    "black": "PB",
    "white": "PW",
    "black_rank": "BR",
    "white_rank": "WR",
    "date": "DT",
    "komi": "KM",
    "result": "RE",
}


class Unusable(Exception):
    """A game that is left out; the message is the reason."""


def read_games(name: str, data: bytes, size: int, encoding: str | None = None) -> Iterator[dict[str, Any] | Unusable]:
    """A record, or the reason for having none, for each game in a file."""
    text = data.decode(encoding, "replace") if encoding else str(charset_normalizer.from_bytes(data).best() or "")
    lines = list(sgf.main_lines(text)) or _other_format(PurePath(name).suffix.lower(), text)
    if not lines:
        yield Unusable(UNSUPPORTED)
    for nodes in lines:
        try:
            yield Unusable("cut short") if nodes is None else _record(nodes, size)
        except Unusable as reason:
            yield reason


def _other_format(suffix: str, text: str) -> list[list[sgf.Node] | None]:
    if suffix not in (".gib", ".ngf"):
        return []
    try:
        root = pysgf.GoGame.from_string(text, ext=suffix[1:]).root
    except (pysgf.ParseError, ValueError, IndexError):
        return []
    return [[{key: list(map(str, values)) for key, values in node.properties.items()} for node in root.nodes_in_tree]]


def _record(nodes: list[sgf.Node], size: int) -> dict[str, Any]:
    def detail(key: str) -> str:
        return next((sgf.plain_text(node[key][0]) for node in nodes if key in node), "")

    if detail("GM") not in ("", "1"):
        raise Unusable("not a game of Go")
    if set((detail("SZ") or "19").replace(" ", "").split(":")) != {str(size)}:
        raise Unusable("another board size")
    setup, moves = _stones(nodes, size)
    if all(point == size * size for point, _ in moves):
        raise Unusable("no moves")
    if len(setup) + len(moves) >= rules.NEVER:
        raise Unusable("too many moves")
    stones = np.zeros((len(setup) + len(moves), 3), np.int16)
    stones[:, : rules.TAKEN_BY] = setup + moves
    if rules.replay(stones, len(setup), size) != rules.NOWHERE:
        raise Unusable("move on an occupied point")
    details = {name: detail(key) for name, key in DETAILS.items()}
    dans = {f"{side}_dan": np.int8(ranks.dan(details[f"{side}_rank"])) for side in ("black", "white")}
    return {"stones": stones, "setup": np.int16(len(setup)), **dans, **details}


def _stones(nodes: list[sgf.Node], size: int) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    setup: dict[int, int] = {}
    moves: list[tuple[int, int]] = []
    for node in nodes:
        if not SETUP.keys().isdisjoint(node):
            changes = {
                point: colour
                for key, colour in SETUP.items()
                for value in node.get(key, ())
                for point in _rectangle(value, size)
            }
            if changes and moves:
                break
            setup.update(changes)
        for key, values in node.items():
            if key in COLOURS:
                if len(values) > 1:
                    raise Unusable("two moves of one colour in a node")
                moves.append((_point(values[0], size), COLOURS[key]))
    return sorted((point, colour) for point, colour in setup.items() if colour != rules.EMPTY), moves


@cache
def _points(size: int) -> dict[str, int]:
    letters = ascii_lowercase[:size]
    points = {x + y: row * size + column for row, y in enumerate(letters) for column, x in enumerate(letters)}
    return points | dict.fromkeys(("", "tt", "pass"), size * size)


def _point(value: str, size: int) -> int:
    points = _points(size)
    if value not in points:
        value = re.sub(r"[\s\\]", "", value).lower()
        if value not in points:
            raise Unusable("point off the board" if re.fullmatch("[a-z]{2}", value) else "unreadable coordinate")
    return points[value]


def _rectangle(value: str, size: int) -> list[int]:
    corners = [_point(corner, size) for corner in value.split(":")]
    if size * size in corners:
        return []
    rows, columns = zip(*(divmod(corner, size) for corner in corners), strict=True)
    return [r * size + c for r in range(min(rows), max(rows) + 1) for c in range(min(columns), max(columns) + 1)]


def fingerprint(record: dict[str, Any], size: int) -> bytes:
    """A hash of the setup and moves that is the same under the 8 symmetries.

    It decides a game's partition: changing it would move users' test games into their training sets.
    """
    stones, setup = record["stones"], record["setup"]
    images = (rules.symmetries(size)[:, stones[:, rules.POINT]] + 1) * stones[:, rules.COLOUR]
    images[:, :setup].sort(axis=1)
    return hashlib.blake2b(min(image.astype("<i2").tobytes() for image in images), digest_size=16).digest()
