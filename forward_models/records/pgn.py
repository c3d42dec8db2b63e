"""Portable Game Notation, for any game: cutting a file of any size into pieces, reading them, and writing a game."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import chardet
import numpy as np

from forward_models.records import pgn_scanner as scanner
from forward_models.records.format import TYPICAL_MOVES

RESULTS = {scanner.FIRST_WINS: "1-0", scanner.SECOND_WINS: "0-1", scanner.DRAW: "1/2-1/2", scanner.UNFINISHED: "*"}
_FAULTS = {
    scanner.OPEN_COMMENT: "a comment that never closes",
    scanner.UNBALANCED: "unbalanced brackets",
    scanner.MOVES_AFTER_RESULT: "moves after the result",
}
_TAG = rb'\[[ \t]*\w+[ \t]*"'
_ANY_TAG = re.compile(_TAG)
_TAG_AFTER_MOVES = re.compile(rb"[^\s\]\"][ \t]*[\r\n]\s*(?=" + _TAG + rb")")
_SCORE = re.compile(r"\s*(\d+(?:\.\d+)?|1/2|½)\s*[-–:]\s*(\d+(?:\.\d+)?|1/2|½)\s*")
_PERIOD = re.compile(r"(?:(\d{1,4})/)?\*?(\d{1,9}(?:\.\d+)?)(?:\+(\d{1,9}(?:\.\d+)?))?")
RANDOM_MOVES = "RandomPlies"  # a tag of our own: how many of the first moves no player chose
SEARCHED_BYTES = 2**13  # at first, for the start of a game at the end of a piece


class Scanned(NamedTuple):
    tags: dict[str, str]
    moves: bytes  # their names, each with a space after it
    ending: str  # the result that follows them, if one does
    fault: str
    is_cut_off: bool  # the file ends within it, although its other games end with a result


def has_a_tag(data: bytes) -> bool:
    return bool(_ANY_TAG.search(data))


def last_start(data: bytes) -> int:
    """Where the last game begins that follows another, or 0."""
    for length in (SEARCHED_BYTES, len(data)):
        for found in reversed(list(_TAG_AFTER_MOVES.finditer(data, max(len(data) - length, 0)))):
            if data.rfind(b"{", 0, found.end()) <= data.rfind(b"}", 0, found.end()) or length == len(data):
                return found.end()
    return 0


@lru_cache(4096)
def _text(value: str) -> str:
    """From its bytes as Latin-1, which is the standard. Most programs write UTF-8, and ChessBase Windows-1252."""
    data = value.encode("latin-1")
    guess = chardet.detect(data, include_encodings=("utf-8", "cp1252"), no_match_encoding="cp1252", compat_names=False)
    return data.decode(guess["encoding"] or "cp1252", "replace")


def _tags(text: str) -> dict[str, str]:
    parts = text.split("\0")
    if "\\" in text:
        parts = [re.sub(r'\\([\\"])', r"\1", part) for part in parts]
    if not text.isascii():
        parts = [part if part.isascii() else _text(part) for part in parts]
    return dict(zip(parts[::2], parts[1::2], strict=False))


def games(data: bytes) -> Iterator[Scanned]:
    table, tag_bytes, move_bytes = scanner.scan(np.frombuffer(data, np.uint8))
    tags, moves = tag_bytes.tobytes().decode("latin-1"), move_bytes.tobytes()
    tags_start = moves_start = 0
    had_ending = False
    for number, (tags_end, moves_end, ending, fault) in enumerate(table.tolist(), 1):
        is_cut_off = number == len(table) and had_ending and not ending
        found = _tags(tags[tags_start:tags_end]), moves[moves_start:moves_end]
        yield Scanned(*found, RESULTS.get(ending, ""), _FAULTS.get(fault, ""), is_cut_off)
        tags_start, moves_start, had_ending = tags_end, moves_end, bool(ending)


def can_hold(name: str) -> bool:
    """Whether a move of this name would not be taken for a number, a variation, a result or several moves."""
    word = name.encode(errors="replace")
    return [game.moves.split() for game in games(b"1. " + word + b" *")] == [[word]]


@lru_cache(1024)
def outcome(result: str) -> float:
    """For the player whose score comes first, from points or from a count of discs. NaN for none."""
    if result.strip() == "1/2":
        return 0.0
    if not (found := _SCORE.fullmatch(result[:40])):
        return math.nan
    first, second = (0.5 if part in ("1/2", "½") else float(part) for part in found.groups())
    return float(np.sign(first - second)) if first or second else math.nan


def result_of(outcome: float) -> str:
    return "*" if math.isnan(outcome) else "1-0" if outcome > 0 else "0-1" if outcome < 0 else "1/2-1/2"


@lru_cache(1024)
def seconds(time_control: str) -> float:
    """A player's time for the first moves. A dash stands for no limit."""
    if time_control.strip() == "-":
        return math.inf
    periods = [_PERIOD.fullmatch(part.strip()) for part in time_control.split(":")]
    total, left = 0.0, TYPICAL_MOVES
    while left and None not in periods:
        period = periods.pop(0) if len(periods) > 1 else periods[0]  # the last one repeats
        assert period is not None
        moves = min(int(period[1] or 0) or left, left)
        total, left = total + float(period[2]) + moves * float(period[3] or 0), left - moves
    return math.nan if left else total


def write(tags: Mapping[str, str], names: Sequence[str]) -> str:
    """A game from the usual start, in which the players take turns."""
    escaped = {name: re.sub(r'[\\"]', r"\\\g<0>", " ".join(value.split())) for name, value in tags.items()}
    header = "".join(f'[{name} "{value}"]\n' for name, value in escaped.items())
    words = [name if ply % 2 else f"{ply // 2 + 1}. {name}" for ply, name in enumerate(names)]
    movetext = textwrap.fill(" ".join([*words, tags["Result"]]), 79, break_on_hyphens=False)
    return f"{header}\n{movetext}\n\n"
