"""Games under way as text: GTP's vertices and diagrams, and SGF files."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from forward_models.data.sources import MAX_FILE_BYTES
from forward_models.go import results, scoring
from forward_models.go.board import Board
from forward_models.go.games import read_commented_games
from forward_models.go.rules import BLACK, EMPTY, WHITE
from forward_models.protocol import ForwardModelError, Unusable

COLUMNS = "ABCDEFGHJKLMNOPQRST"  # without I
LETTERS = {BLACK: "B", WHITE: "W"}
MARKS = {BLACK: "X", WHITE: "O", EMPTY: "."}


def vertex(point: int, size: int) -> str:
    row, column = divmod(int(point), size)
    return "pass" if row == size else f"{COLUMNS[column]}{size - row}"


def point_of(text: str, size: int) -> int:
    if text.lower() == "pass":
        return size * size
    found = re.fullmatch(rf"([{COLUMNS[:size]}])([0-9]{{1,2}})", text.upper())
    if not found or not 1 <= int(found[2]) <= size:
        raise ValueError("invalid coordinate")
    return (size - int(found[2])) * size + COLUMNS.index(found[1])


def result_text(margin: float) -> str:
    """Black's lead, as SGF and GTP write it."""
    return f"{'B' if margin > 0 else 'W'}+{abs(margin):g}" if margin else "0"


def diagram(board: Board) -> str:
    size, edge = board.size, f"   {' '.join(COLUMNS[: board.size])}"
    rows = (" ".join(MARKS[colour] for colour in row) for row in board.colours().reshape(size, size))
    return "\n".join([edge, *(f"{size - n:2} {row} {size - n}" for n, row in enumerate(rows)), edge])


def coordinates(point: int, size: int) -> str:
    row, column = divmod(int(point), size)
    return "" if row == size else ascii_lowercase[column] + ascii_lowercase[row]


def sgf_properties(values: Mapping[str, str]) -> str:
    escaped = {key: re.sub(r"[\\\]]", r"\\\g<0>", text) for key, text in values.items()}
    return "".join(f"{key}[{text}]" for key, text in escaped.items())


def sgf_move(point: int, colour: int, size: int) -> str:
    return f";{LETTERS[colour]}[{coordinates(point, size)}]"


def sgf_root(board: Board, details: Mapping[str, str]) -> str:
    """The first node, with the setup stones."""
    root = {"GM": "1", "FF": "4", "CA": "UTF-8", "SZ": str(board.size), "KM": f"{board.komi:g}"}
    root |= {"HA": str(board.handicap)} if board.setup and board.handicap else {}
    root |= {"PL": LETTERS[board.first]} if board.first else {}
    text, setup = f";{sgf_properties({**root, **details})}", board.stones[: board.setup].tolist()
    for colour, letter in LETTERS.items():
        points = "".join(f"[{coordinates(point, board.size)}]" for point, its, _ in setup if its == colour)
        text += f"A{letter}{points}" * bool(points)
    return text


def to_sgf(board: Board, details: Mapping[str, str]) -> str:
    moves = "".join(sgf_move(point, colour, board.size) for point, colour, _ in board.moves.tolist())
    return f"({sgf_root(board, details)}\n{moves})\n"


def open_game(name: str, encoding: str | None = None) -> tuple[Board, dict[str, Any]]:
    """The main line of a file's first game, and its record."""
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise Unusable("too large")
        record = next(read_commented_games(name, data, encoding))
        if isinstance(record, Unusable):
            raise record
        return board_of(record), record
    except (OSError, LookupError, RuntimeError) as error:
        raise ForwardModelError(f"cannot read {name}: {error}") from error
    except Unusable as reason:
        raise ForwardModelError(f"cannot use {name}: {reason}") from None


def board_of(record: Mapping[str, Any]) -> Board:
    """At the end of a game from `read_commented_games`."""
    if scoring.has_group_tax(record["rules"]):
        raise Unusable("its rules have a group tax", record["rules"])
    board = Board(record["size"], results.komi(record["komi"]))
    board.stones, board.setup, board.first = record["stones"], int(record["setup"]), record["first"]
    board.scoring = scoring.named(record["rules"]) or board.scoring
    if math.isnan(board.komi):
        board.komi = results.usual_komi(board.handicap)
    return board
