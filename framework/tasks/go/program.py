"""Another program in a match, which speaks GTP."""

import contextlib
import itertools

import numpy as np

from forward_models.games.base import BatchedGame
from forward_models.go import notation, referee
from forward_models.go.board import Board
from forward_models.go.game import GoGame
from framework.acting.search.arena import RESIGN, Turn
from framework.errors import OpponentFailed
from framework.tasks.games.matches.sides import Program


class _Refused(OpponentFailed):
    """The engine answered with `?`."""


class GtpProgram(Program):
    def ask(self, command: str) -> str:
        lines = self.process.answer(command)
        if (first := next(filter(None, lines)))[0] not in "=?":
            raise OpponentFailed(f"{self.name} does not speak GTP: it answered `{command}` with {first[:80]!r}")
        text = " ".join([first[1:], *itertools.takewhile(bool, lines)]).strip()
        if first[0] == "?":
            raise _Refused(f"{self.name} refused `{command}`: {text}")
        return text

    def begin(self, game: BatchedGame) -> None:
        assert isinstance(game, GoGame)
        start, self._game, self._known = game.start, game, 0
        self.process.name = f"{self.ask('name')} {self.ask('version')}".strip()
        for command in (f"boardsize {start.size}", "clear_board", f"komi {start.komi:g}"):
            self.ask(command)
        if start.setup:
            self.ask(f"set_free_handicap {' '.join(notation.vertex(row[0], start.size) for row in start.stones)}")

    def _catch_up(self, board: Board) -> None:
        for point, colour, _ in board.moves[self._known :].tolist():
            self.ask(f"play {notation.LETTERS[colour]} {notation.vertex(point, board.size)}")
        self._known = len(board.moves)

    def __call__(self, turn: Turn) -> np.ndarray:
        self._catch_up(board := self._game.board_of(turn.states[0]))
        answer = self.ask(f"genmove {notation.LETTERS[board.mover]}")
        self._known += 1
        if answer.lower() == "resign":
            return np.array([RESIGN])
        with contextlib.suppress(ValueError):
            if board.verdicts(board.mover)[point := notation.point_of(answer, board.size)] >= referee.REPEATS:
                return np.array([point])
        raise OpponentFailed(f"{self.name} played {answer!r}, which is not a legal move")

    def score(self, board: Board) -> str | None:
        self._catch_up(board)
        try:
            return self.ask("final_score").upper()
        except _Refused:  # the command is optional
            return None
