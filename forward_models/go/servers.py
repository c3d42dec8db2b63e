"""Tygem's GIB and WBaduk's NGF, as SGF nodes. pysgf reads them, but overlooks damage, passes and NGF's ranks."""

import math
import re

import pysgf

from forward_models.go.results import UNREADABLE, winner
from forward_models.go.sgf import Node
from forward_models.protocol import Unusable

SUFFIXES = (".gib", ".ngf")
MAX_CHARACTERS = 1_000_000  # each holds one game
WHITE, BLACK, KOMI, RESULT, MOVE_COUNT = 2, 3, 7, 10, 11  # lines of an NGF header
SIZE, HANDICAP = 1, 5


def main_line(suffix: str, text: str) -> list[Node] | Unusable:
    if len(text) > MAX_CHARACTERS:
        return Unusable("too long")
    lines = [line.strip() for line in text.strip().splitlines()]
    try:
        return (
            _gib(lines)
            if suffix == ".gib"
            else _ngf(_modern(lines) if lines[0].startswith("GI") and lines[1].startswith("GI") else lines)
        )
    except (pysgf.ParseError, ValueError, IndexError):
        return Unusable(f"unreadable {suffix[1:].upper()}")


def _parse(lines: list[str], kind: str, move: str) -> list[Node]:
    expected = sum(line.startswith(move) for line in lines)
    if not expected:
        raise pysgf.ParseError("no moves")
    root = pysgf.GoGame.from_string("\n".join(lines), ext=kind).root
    nodes = [{key: list(map(str, values)) for key, values in node.properties.items()} for node in root.nodes_in_tree]
    if len(nodes) - 1 != expected:
        raise pysgf.ParseError("a move was passed over")
    return nodes


def _gib(lines: list[str]) -> list[Node] | Unusable:
    root, *stones = _parse(lines, "gib", "STO")
    nodes, remaining = [root], iter(stones)
    for line in lines:
        if line.startswith("STO"):
            nodes.append(next(remaining))
        elif line.startswith("SKI"):  # a pass, which names no colour
            nodes.append({"W" if "B" in nodes[-1] or "AB" in nodes[-1] else "B": [""]})
    return Unusable("cut short") if "\\GS" in lines and "\\GE" not in lines else nodes


def _modern(lines: list[str]) -> list[str]:
    """An older NGF has `GI` before each line of its header, another order, and the result in its last comment."""
    title, white, black, site, _, date, size, handicap, _, komi, count = (line[2:].strip() for line in lines[:11])
    day = re.match(r"(\d{4})\D(\d\d?)\D(\d\d?)", date)
    date = f"{day[1]}{day[2]:0>2}{day[3]:0>2}" if day else date
    remarks = re.findall(r"^IDB\[\d+\]\s*(.*?)(?:\[EndTxt\])?$", "\n".join(lines), re.MULTILINE)
    result = remarks[-1] if remarks else ""
    return [title, size, white, black, site, handicap, "0", komi, date, "0", result, count, *lines[11:]]


def _ngf(lines: list[str]) -> list[Node] | Unusable:
    # At an empty name or a bad komi, pysgf would forget the board size and the handicap too.
    plain = {WHITE: "W", BLACK: "B", SIZE: str(int(lines[SIZE])), HANDICAP: str(int(lines[HANDICAP]))}
    komi = re.fullmatch(r"-?\d{1,3}(\.\d+)?", lines[KOMI])
    plain |= {0: "title"} | ({} if komi else {KOMI: "0"})
    nodes = _parse([plain.get(number, line) for number, line in enumerate(lines)], "ngf", "PM")
    if not komi:
        nodes[0]["KM"] = [UNREADABLE]
    for side, line in (("W", lines[WHITE]), ("B", lines[BLACK])):
        name, _, rank = " ".join(line.split()).rpartition(" ")
        nodes[0] |= {f"P{side}": [name or rank], f"{side}R": [rank if name else ""]}
    if "RE" not in nodes[0] and not math.isnan(winner(lines[RESULT])):  # pysgf knows English results only
        nodes[0]["RE"] = [lines[RESULT]]
    promised = lines[MOVE_COUNT]
    return Unusable("cut short") if promised.isdecimal() and int(promised) > len(nodes) - 1 else nodes
