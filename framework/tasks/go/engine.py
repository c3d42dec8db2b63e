"""What Go adds to an engine: a clock for each colour, and resigning."""

import dataclasses
import time
from collections.abc import Generator

import numpy as np

from forward_models.go.board import Board
from forward_models.go.rules import BLACK, WHITE
from framework.acting.search.anytime import Line
from framework.acting.search.arena import RESIGN
from framework.config.defaults import Values
from framework.errors import UsageError
from framework.tasks.games.clock import Clock
from framework.tasks.games.engine import Engine
from framework.tasks.go.play_options import ResignOptions
from framework.tasks.go.player import GoPlayer

GAME_LENGTH, OPENING = 0.8, 0.05  # moves for each point
HOPELESS_MOVES = 3  # in a row
EARLIEST, EARLIEST_A_STONE = 0.25, 0.04  # moves for each point before it resigns, and more for each handicap stone
BEHIND = 0.5  # points for each line of the board


class GoEngine(Engine):
    player: GoPlayer

    def __init__(self, player: GoPlayer, given: Values) -> None:
        super().__init__(player, given)
        self._resign = given.get("resign", ResignOptions.resign)
        if self._resign and self.budget(None) is None and self._resign != ResignOptions.resign:
            raise UsageError("--resign needs a search: give --seconds or --simulations")
        self._hopeless: list[int] = []  # the plies at which it has thought so
        self.set_clock(None)

    def warm_up(self) -> None:
        board = Board(self.player.board_size, 7.5)
        for _ in range(2):
            board.play(
                self.rehearse(self.player.root(board, board.mover, self.player.candidates(board, board.mover))),
                board.mover,
            )
        self.player.outcome(board)
        self.player.forget()

    def set_clock(self, clock: Clock | None) -> None:
        self._time_settings = clock
        self.clocks = {colour: dataclasses.replace(clock) for colour in (BLACK, WHITE) if clock}

    def new_game(self) -> None:
        self.set_clock(self._time_settings)
        self._hopeless = []

    def generate_on(self, board: Board, colour: int, cleanup: bool = False) -> Generator[None, None, int]:
        """Yields while it thinks, and returns a point or RESIGN. With `cleanup`, it first takes dead stones."""
        began, points, ply = time.monotonic(), board.size**2, len(board.moves)
        mask, clock = self.player.candidates(board, colour, cleanup), self.clocks.get(colour)
        budget = self.budget(clock.allowance((GAME_LENGTH * points - ply) / 2) if clock else None)
        root = self.player.root(board, colour, mask)
        point = yield from self.generate(root, budget, ply < max(OPENING * points, 2), began)
        if budget is None or cleanup or not mask[:-1].any():
            return point
        return RESIGN if self._gives_up(board, colour, self.player.thinker(root.game).search.lines()[0]) else point

    def _gives_up(self, board: Board, colour: int, best: Line) -> bool:
        """A narrow loss is played out, and a handicap game gets time to turn."""
        far_behind = best.estimates.get("score", -np.inf) < -BEHIND * board.size
        lost = far_behind and (1 + best.estimates["value"]) / 2 < self._resign
        ply = len(board.moves)
        self._hopeless = [each for each in self._hopeless if each != ply] + [ply] * lost
        late = ply >= (EARLIEST + EARLIEST_A_STONE * board.handicap * (colour == WHITE)) * board.size**2
        return late and all(ply - 2 * ago in self._hopeless for ago in range(HOPELESS_MOVES))
