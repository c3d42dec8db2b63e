"""The sides of a match: a checkpoint, random moves, or another program that speaks GTP."""

import contextlib
import queue
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from forward_models.games.base import random_actions
from forward_models.go import notation, referee
from forward_models.go.board import Board
from framework.errors import OpponentFailed, UsageError
from framework.io import shell
from framework.tasks.go.player import RESIGN, Player
from framework.tasks.matches.entrants import RANDOM

QUIT_SECONDS = 5


class _Refused(OpponentFailed):
    """The engine answered with `?`."""


class Side(ABC):
    name: str
    games_at_once = 50

    @abstractmethod
    def begin(self, start: Board, number: int) -> None:
        """Before the games from this number on. `start` has no moves."""

    @abstractmethod
    def moves(self, boards: Sequence[Board]) -> list[int]: ...

    def score(self, board: Board) -> str | None:
        return None


class Network(Side):
    def __init__(self, player: Player) -> None:
        self._player, self.name = player, player.name
        if player.thinks_long:  # one game at a time, whose tree it keeps
            self.games_at_once = 1

    def begin(self, start: Board, number: int) -> None:
        self._player.require_size(start.size)
        self._player.forget()

    def moves(self, boards: Sequence[Board]) -> list[int]:
        return self._player.choose_all(boards, [board.mover for board in boards])


class RandomMoves(Side):
    """It fills no eye of its own, and passes as readily as it makes any one move."""

    name = RANDOM

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def begin(self, start: Board, number: int) -> None:
        self._random = np.random.default_rng([self._seed, number])

    def moves(self, boards: Sequence[Board]) -> list[int]:
        legal = np.array([board.verdicts(board.mover) > referee.OWN_EYE for board in boards])
        return random_actions(legal, self._random).tolist()


class Program(Side):
    games_at_once = 1

    def __init__(self, command: str, timeout: float) -> None:
        self.name, self._timeout, self._known = command, timeout, 0
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                shell.for_popen(command), stdin=pipe, stdout=pipe, encoding="utf-8", errors="replace"
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"{command!r} is not a checkpoint, and cannot be run as a command: {error}") from error
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()  # a pipe cannot be read with a time limit

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line.strip())
        self._lines.put(None)

    def _line(self, command: str) -> str:
        try:
            line = self._lines.get(timeout=self._timeout)
        except queue.Empty:
            raise OpponentFailed(f"{self.name} did not answer `{command}` in --timeout {self._timeout:g} s") from None
        if line is None:
            raise OpponentFailed(f"{self.name} ended without answering `{command}`")
        return line

    def ask(self, command: str) -> str:
        with contextlib.suppress(OSError, ValueError):  # if it has ended, reading says so
            print(command, file=self._process.stdin, flush=True)
        while not (first := self._line(command)):
            pass
        if first[0] not in "=?":
            raise OpponentFailed(f"{self.name} does not speak GTP: it answered `{command}` with {first[:80]!r}")
        text = " ".join([first[1:], *iter(lambda: self._line(command), "")]).strip()
        if first[0] == "?":
            raise _Refused(f"{self.name} refused `{command}`: {text}")
        return text

    def begin(self, start: Board, number: int) -> None:
        self.name = f"{self.ask('name')} {self.ask('version')}".strip()
        for command in (f"boardsize {start.size}", "clear_board", f"komi {start.komi:g}"):
            self.ask(command)
        if start.setup:
            self.ask(f"set_free_handicap {' '.join(notation.vertex(row[0], start.size) for row in start.stones)}")
        self._known = 0

    def _catch_up(self, board: Board) -> None:
        for point, colour, _ in board.moves[self._known :].tolist():
            self.ask(f"play {notation.LETTERS[colour]} {notation.vertex(point, board.size)}")
        self._known = len(board.moves)

    def moves(self, boards: Sequence[Board]) -> list[int]:
        return list(map(self._move, boards))

    def _move(self, board: Board) -> int:
        self._catch_up(board)
        answer = self.ask(f"genmove {notation.LETTERS[board.mover]}")
        self._known += 1
        if answer.lower() == "resign":
            return RESIGN
        with contextlib.suppress(ValueError):
            if board.verdicts(board.mover)[point := notation.point_of(answer, board.size)] >= referee.REPEATS:
                return point
        raise OpponentFailed(f"{self.name} played {answer!r}, which is not a legal move")

    def score(self, board: Board) -> str | None:
        self._catch_up(board)
        try:
            return self.ask("final_score").upper()
        except _Refused:  # the command is optional
            return None

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as commands:
            commands.write("quit\n")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(min(QUIT_SECONDS, self._timeout))
        self._process.kill()
        self._process.wait()
