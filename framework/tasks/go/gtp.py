"""An engine for version 2 of the Go Text Protocol (Farnebäck 2002)."""

import inspect
import math
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import TextIO

import numpy as np

from forward_models.go import notation, referee
from forward_models.go.board import Board, handicap_points
from forward_models.go.rules import BLACK, COLOUR, EMPTY, WHITE
from forward_models.protocol import ForwardModelError
from framework.tasks.go.player import Player

COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
_IGNORED = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ufeff]|#.*", re.DOTALL)


def serve(player: Player, lines: Iterable[str], out: TextIO) -> None:
    commands = Commands(player)
    for line in lines:
        words = _IGNORED.sub("", line).split()
        if not words:
            continue
        number = words.pop(0) if re.fullmatch("[0-9]+", words[0]) else ""
        try:
            answer = f"={number} {_call(commands, *words) or ''}"
        except ValueError as error:
            answer = f"?{number} {' '.join(str(error).split())}"
        print(answer, end="\n\n", file=out, flush=True)
        if words == ["quit"]:
            return


def _call(commands: "Commands", name: str = "", *arguments: str) -> str | None:
    if name not in NAMES:
        raise ValueError("unknown command")
    command = getattr(commands, name)
    try:
        inspect.signature(command).bind(*arguments)
    except TypeError:
        raise ValueError("syntax error") from None
    return command(*arguments)


def _colour(text: str) -> int:
    if text.lower() not in COLOURS:
        raise ValueError("invalid color")
    return COLOURS[text.lower()]


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text):
        raise ValueError("syntax error")
    return int(text)


class Commands:
    """Each public method is a command. One that fails raises a ValueError, and has changed nothing."""

    def __init__(self, player: Player) -> None:
        self._player, self._board = player, Board(player.board_size, 7.5)

    def protocol_version(self) -> str:
        return "2"

    def name(self) -> str:
        return "Moyo"

    def version(self) -> str:
        return version("moyo-rl")

    def known_command(self, name: str) -> str:
        return "true" if name in NAMES else "false"

    def list_commands(self) -> str:
        return "\n".join(NAMES)

    def quit(self) -> None:
        pass

    def boardsize(self, size: str) -> None:
        if _count(size) not in self._player.sizes:
            raise ValueError("unacceptable size")
        self._board = Board(int(size), self._board.komi)

    def clear_board(self) -> None:
        self._board = Board(self._board.size, self._board.komi)

    def komi(self, points: str) -> None:
        if not (re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", points) and math.isfinite(float(points))):
            raise ValueError("syntax error")
        self._board.komi = float(points)

    def fixed_handicap(self, count: str) -> str:
        return self._set_handicap(handicap_points(self._board.size, _count(count)), "invalid number of stones")

    def place_free_handicap(self, count: str) -> str:
        size, wanted = self._board.size, _count(count)
        if not 2 <= wanted < size * size:
            raise ValueError("invalid number of stones")
        points = max((handicap_points(size, stones) for stones in range(min(wanted, 9) + 1)), key=len)
        while len(points) < wanted:
            point = self._player.place(Board(size, self._board.komi, [(each, BLACK) for each in points]), BLACK)
            if point == self._board.pass_move:  # the protocol lets an engine place fewer
                break
            points.append(point)
        return self._set_handicap(points, "invalid number of stones")

    def set_free_handicap(self, *vertices: str) -> None:
        self._set_handicap([notation.point_of(vertex, self._board.size) for vertex in vertices], "bad vertex list")

    def _set_handicap(self, points: list[int], complaint: str) -> str:
        board = self._board
        if board.colours().any():
            raise ValueError("board not empty")
        if not 2 <= len(points) < board.pass_move or len({*points, board.pass_move}) <= len(points):
            raise ValueError(complaint)
        self._board = Board(board.size, board.komi, [(point, BLACK) for point in points])
        return self._vertices(points)

    def _vertices(self, points: Iterable[int]) -> str:
        return " ".join(notation.vertex(point, self._board.size) for point in points)

    def play(self, colour: str, vertex: str) -> None:
        mover, point = _colour(colour), notation.point_of(vertex, self._board.size)
        if self._board.verdicts(mover)[point] < referee.REPEATS:  # the other side may play by simple ko
            raise ValueError("illegal move")
        self._board.play(point, mover)

    def reg_genmove(self, colour: str) -> str:
        return self._vertices([self._player.choose(self._board, _colour(colour))])

    def genmove(self, colour: str) -> str:
        self.play(colour, vertex := self.reg_genmove(colour))
        return vertex

    def undo(self) -> None:
        if not len(self._board.moves):
            raise ValueError("cannot undo")
        self._board.undo()

    def time_settings(self, main_time: str, byo_yomi_time: str, byo_yomi_stones: str) -> None:
        """Without search there is no time to manage."""
        for number in (main_time, byo_yomi_time, byo_yomi_stones):
            _count(number)

    def time_left(self, colour: str, time: str, stones: str) -> None:
        _colour(colour)

    def final_score(self) -> str:
        return notation.result_text(self._board.outcome().margin)

    def final_status_list(self, status: str) -> str:
        dead = self._board.outcome().dead
        stones = {"dead": dead, "alive": (self._board.colours() != EMPTY) & ~dead, "seki": []}
        if status not in stones:
            raise ValueError("syntax error")
        return self._vertices(np.flatnonzero(stones[status]))

    def loadsgf(self, first: str, *more: str) -> str:
        words = [first, *more]  # the protocol has no way to quote a name with spaces
        before = _count(words.pop()) if more and more[-1].isdecimal() else None
        try:
            game, record = notation.open_game(" ".join(words))
        except ForwardModelError as error:
            raise ValueError(f"cannot load file: {error}") from None
        if game.size not in self._player.sizes:
            raise ValueError("cannot load file: unacceptable size")
        board = game if before is None else game.after(max(before - 1, 0))
        board.komi, self._board = game.komi if record["komi"] else self._board.komi, board
        rest = game.moves[len(board.moves) :, COLOUR]
        return "black" if (rest[0] if len(rest) else board.mover) == BLACK else "white"

    def showboard(self) -> str:
        return f"\n{notation.diagram(self._board)}"


NAMES = [name for name in vars(Commands) if not name.startswith("_")]
