"""Games under way as text: GTP's vertices and diagrams, and SGF files."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from forward_models.data.sources import MAX_FILE_BYTES
from forward_models.go import results
from forward_models.go.board import Board
from forward_models.go.games import read_first_game
from forward_models.go.rules import BLACK, EMPTY, WHITE
from forward_models.go.sgf import Unusable
from forward_models.protocol import ForwardModelError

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


def to_sgf(board: Board, details: Mapping[str, str]) -> str:
    """A game without setup stones."""

    def move(point: int, colour: int) -> str:
        row, column = divmod(point, board.size)
        return (
            f";{LETTERS[colour]}[{'' if point == board.pass_move else ascii_lowercase[column] + ascii_lowercase[row]}]"
        )

    root = {"GM": "1", "FF": "4", "CA": "UTF-8", "SZ": str(board.size), "KM": f"{board.komi:g}", **details}
    escaped = {key: re.sub(r"[\\\]]", r"\\\g<0>", text) for key, text in root.items()}
    moves = "".join(move(point, colour) for point, colour, _ in board.moves.tolist())
    return f"(;{''.join(f'{key}[{text}]' for key, text in escaped.items())}\n{moves})\n"


def open_game(name: str, encoding: str | None = None) -> tuple[Board, dict[str, Any]]:
    """The main line of a file's first game, and its record."""
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise Unusable("too large")
        record = read_first_game(name, data, encoding)
    except (OSError, LookupError, RuntimeError) as error:
        raise ForwardModelError(f"cannot read {name}: {error}") from error
    except Unusable as reason:
        raise ForwardModelError(f"cannot use {name}: {': '.join(map(str, reason.args))}") from None
    board = Board(record["size"], results.komi(record["komi"]))
    board.stones, board.setup, board.first = record["stones"], int(record["setup"]), record["first"]
    return board, record
