"""From the bytes of a game file to records that replay."""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from string import ascii_lowercase
from typing import Any

import numpy as np

from forward_models.go import fox, ranks, results, rules, servers, sgf
from forward_models.go.board import handicap_points
from forward_models.go.charsets import decode
from forward_models.go.terms import handicap_of
from forward_models.protocol import Unusable
from forward_models.records.format import BOTH, MAX_MOVES, UNSUPPORTED, Stored, random_moves

# The keys of versions 2 and 3, with the values that an older game has.
NEWER_KEYS: Stored = {
    "territory": np.zeros(0, np.int8),
    "learn_from": np.int8(BOTH),
    "opening": np.int16(0),
    **dict.fromkeys(("rules", "time_control", "site", "source"), ""),
}
RANDOM_MOVES = "RANDOM"  # a property of our own: how many of the first moves no player chose
NO_STONES = "handicap without its stones"
_FREE_PLACEMENT = re.compile("chin|cn|中[国國]|nz|new ?zealand|goe|ing|tromp|ko.*scorearea", re.IGNORECASE)
COLOURS = {"B": rules.BLACK, "W": rules.WHITE}
SETUP = {"AE": rules.EMPTY, "AB": rules.BLACK, "AW": rules.WHITE}
TERRITORY = {"TB": rules.BLACK, "TW": rules.WHITE}
DETAILS = {
    "black": "PB",
    "white": "PW",
    "black_rank": "BR",
    "white_rank": "WR",
    "date": "DT",
    "komi": "KM",
    "result": "RE",
}


def read_games(
    name: str, data: bytes, size: int | None, encoding: str | None = None
) -> Iterator[dict[str, Any] | Unusable]:
    """A record, or the reason for having none, for each game in a file. Without a `size`, each record has its own."""
    return _each_game(name, data, encoding, lambda nodes: record_of(nodes, size))


def _each_game(
    name: str, data: bytes, encoding: str | None, convert: Callable[[list[sgf.Node]], dict[str, Any]]
) -> Iterator[dict[str, Any] | Unusable]:
    for nodes in _main_lines(name, data, encoding):
        try:
            yield nodes if isinstance(nodes, Unusable) else convert(nodes)
        except Unusable as reason:
            yield reason


def record_of(nodes: list[sgf.Node], size: int | None) -> dict[str, Any]:
    return _record(nodes, size) if size else _sized_record(nodes)


def _sized_record(nodes: list[sgf.Node]) -> dict[str, Any]:
    stated = re.search(r"[1-9]\d{0,3}", next((node["SZ"][0] for node in nodes if "SZ" in node), ""))
    size = int(stated[0]) if stated else rules.USUAL_SIZE
    if not rules.MIN_SIZE <= size <= rules.MAX_SIZE:
        raise Unusable(f"boards have {rules.MIN_SIZE} to {rules.MAX_SIZE} lines", str(size))
    return _record(nodes, size) | {"size": size}


def read_commented_games(name: str, data: bytes, encoding: str | None = None) -> Iterator[dict[str, Any] | Unusable]:
    """Each record, on a board of any `size`, with its `comments` by the number of moves before them.

    `first` is the colour that it says is to begin, if it says.
    """
    return _each_game(name, data, encoding, _commented_record)


def _commented_record(nodes: list[sgf.Node]) -> dict[str, Any]:
    comments: dict[int, list[str]] = {}
    record, ply = _sized_record(nodes), 0
    for node in nodes:
        ply += len(node.get(sgf.RUN, ())) + len(COLOURS.keys() & node.keys())
        comments.setdefault(ply, []).extend(map(sgf.unescaped, node.get("C", ())))
    turn = next((COLOURS.get(node["PL"][0].strip().upper()) for node in nodes if "PL" in node), None)
    return record | {
        "first": turn,
        "comments": {ply: "\n".join(texts) for ply, texts in comments.items() if texts},
    }


def _main_lines(name: str, data: bytes, encoding: str | None) -> Iterator[list[sgf.Node] | Unusable]:
    text = decode(data, encoding)
    if not text.strip():
        return iter([Unusable("empty file")])
    lines, suffix = sgf.main_lines(text), os.path.splitext(name)[1].lower()
    first = next(lines, None) or (servers.main_line(suffix, text) if suffix in servers.SUFFIXES else None)
    return itertools.chain([first or Unusable(UNSUPPORTED)], lines)


def _record(nodes: list[sgf.Node], size: int) -> dict[str, Any]:
    first = {key: values[0] for node in reversed(nodes) for key, values in node.items()}

    def detail(key: str) -> str:
        return sgf.plain_text(first.get(key, ""))

    if detail("GM").isdecimal() and detail("GM").lstrip("0") != "1":
        raise Unusable("not a game of Go")
    if set(re.findall(r"[1-9]\d*", detail("SZ")) or ["19"]) != {str(size)}:
        raise Unusable("another board size", detail("SZ")[:20] or "19")
    setup, moves = _stones(nodes, size)
    if len(moves) > MAX_MOVES:
        raise Unusable("too long")
    if unplaced := _unplaced_handicap(detail("HA"), setup, moves, size):
        # Servers disagree on where a third stone goes, and some rules let Black choose.
        points = [] if unplaced == 3 or _FREE_PLACEMENT.match(detail("RU")) else handicap_points(size, unplaced)
        if setup or not points or (fox.wrote(nodes) and fox.placed_otherwise(unplaced, detail("DT"))):
            raise Unusable(NO_STONES)
        setup = [(point, rules.BLACK) for point in sorted(points)]
    stones = np.zeros((len(setup) + len(moves), 3), np.int16)
    stones[:, : rules.TAKEN_BY] = np.fromiter(itertools.chain(*setup, *moves), np.int16).reshape(-1, 2)
    if (row := rules.replay(stones, len(setup), size)) != rules.NOWHERE:
        raise Unusable(NO_STONES if unplaced else "move on an occupied point", f"move {row - len(setup) + 1}")
    details = {name: detail(key) for name, key in DETAILS.items()}
    if fox.wrote(nodes):
        details["komi"] = fox.komi(detail("KM"), detail("RU"), detail("HA"), handicap_of(stones, len(setup), size))
    elif detail("AP") == "YuanYu" and re.fullmatch(r"-?[1-9]\d+", detail("KM")):  # in hundredths too
        details["komi"] = f"{int(detail('KM')[:6]) / 100:g}"
    elif "KM" in first and not details["komi"]:
        details["komi"] = results.UNREADABLE
    elif "KM" not in first and re.fullmatch(r"-?\d+\.\d+", detail("KO")):  # as the Nihon Ki-in writes it
        details["komi"] = detail("KO")
    dans = {f"{side}_dan": np.int8(ranks.dan(details[f"{side}_rank"])) for side in ("black", "white")}
    newer = {**NEWER_KEYS, "territory": _territory(nodes, size), "rules": detail("RU"), "site": detail("PC")}
    newer["time_control"] = f"{detail('TM')}, {detail('OT')}" if detail("OT") else detail("TM")
    newer["opening"] = np.int16(random_moves(detail(RANDOM_MOVES)))
    return {"stones": stones, "setup": np.int16(len(setup)), **dans, **details, **newer}


def _territory(nodes: list[sgf.Node], size: int) -> np.ndarray:
    """By point, the marks that follow the last move; empty if there are none. Bad ones do not cost the game."""
    marks = np.zeros(size * size, np.int8)
    for node in reversed(nodes):
        try:
            for key, colour in TERRITORY.items():
                for value in node.get(key, ())[: size * size]:
                    marks[_rectangle(value, size)] = colour
        except Unusable:
            return marks[:0]
        if marks.any() or not node.keys().isdisjoint((*COLOURS, sgf.RUN)):
            break
    # Setup after the first move cuts a game short of the position that was marked.
    return marks if marks.any() and not _is_edited(nodes) else marks[:0]


def _is_edited(nodes: list[sgf.Node]) -> bool:
    played = itertools.dropwhile(lambda node: node.keys().isdisjoint((*COLOURS, sgf.RUN)), nodes)
    return any(not SETUP.keys().isdisjoint(node) for node in itertools.islice(played, 1, None))


def _unplaced_handicap(stated: str, setup: list[tuple[int, int]], moves: list[tuple[int, int]], size: int) -> int:
    """The stones that `HA` promises, if White begins on a board without black ones."""
    first = next((colour for point, colour in moves if point < size * size), None)
    count = re.match(r"\d{1,3}", stated)
    missing = first == rules.WHITE and all(colour != rules.BLACK for _, colour in setup)
    return int(count[0]) if missing and count and int(count[0]) > 1 else 0


def _stones(nodes: list[sgf.Node], size: int) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    if sum(len(node.get(key, ())) for node in nodes for key in SETUP) > MAX_MOVES:
        raise Unusable("too long")
    setup: dict[int, int] = {}
    moves: list[tuple[int, int]] = []
    for node in nodes:
        if sgf.RUN in node:
            moves += map(_move_reader(size), node[sgf.RUN])
        elif not SETUP.keys().isdisjoint(node):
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
def _move_reader(size: int) -> Callable[[str], tuple[int, int]]:
    return cache(lambda text: (_point(text[2:-1], size), COLOURS[text[0]]))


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
            reason = "point off the board" if re.fullmatch("[a-z]{2}", value) else "unreadable coordinate"
            raise Unusable(reason, value[:20])
    return points[value]


def _rectangle(value: str, size: int) -> list[int]:
    corners = [_point(corner, size) for corner in value.split(":")]
    if size * size in corners:
        return []
    rows, columns = zip(*(divmod(corner, size) for corner in corners), strict=True)
    return [r * size + c for r in range(min(rows), max(rows) + 1) for c in range(min(columns), max(columns) + 1)]


def fingerprint(record: Stored, size: int) -> bytes:
    """A hash of the setup and moves that is the same under the 8 symmetries.

    It decides a game's partition: changing it would move users' test games into their training sets.
    """
    stones, setup = record["stones"], record["setup"]
    images = (rules.symmetries(size)[:, stones[:, rules.POINT]] + 1) * stones[:, rules.COLOUR]
    images[:, :setup].sort(axis=1)
    return hashlib.blake2b(min(image.astype("<i2").tobytes() for image in images), digest_size=16).digest()
