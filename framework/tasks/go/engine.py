"""A player in a serious game: it keeps to a clock, varies its openings, and resigns."""

import dataclasses
import time
from collections.abc import Generator

import numpy as np

from forward_models.go.board import Board
from forward_models.go.rules import BLACK, WHITE
from framework.acting.search.anytime import Line
from framework.errors import UsageError
from framework.tasks.go.clock import Clock
from framework.tasks.go.player import RESIGN, Player
from framework.tasks.go.thinking import Budget
from framework.tasks.play_options import EngineOptions

SECONDS = 1.0  # for a move, without a clock or a limit
OPENING = 0.05  # moves for each point
NEARLY_BEST = 0.05  # in utility: a move that is further behind is never drawn
HOPELESS_MOVES = 3  # in a row
EARLIEST, EARLIEST_A_STONE = 0.25, 0.04  # moves for each point before it resigns, and more for each handicap stone
BEHIND = 0.5  # points for each line of the board


class Engine:
    def __init__(self, player: Player, opt: EngineOptions, budget_is_given: bool) -> None:
        self.player, self._opt, self._random = player, opt, np.random.default_rng(opt.seed)
        self.rules = opt.rules
        self._uses_all_time = player.has_value and player.has_pass and not budget_is_given
        if opt.resign and not self._searches and opt.resign != EngineOptions.resign:
            raise UsageError("--resign needs a search: give --seconds or --simulations")
        self._hopeless: list[int] = []  # the plies at which it has thought so
        self.set_clock(None)

    @property
    def _searches(self) -> bool:
        return self._uses_all_time or self.player.budget is not None

    def warm_up(self) -> None:
        """Compile or load the kernels now, and not on the clock."""
        board = Board(self.player.board_size, 7.5)
        for _ in range(2):
            mask = self.player.candidates(board, board.mover)
            if self.player.has_value and self.player.has_pass:
                line = self.player.thinker(board).best_line(board, board.mover, mask, Budget(2))
                board.play(line.moves[0], board.mover)
        self.player.outcome(board)
        self.player.forget()

    def set_clock(self, clock: Clock | None) -> None:
        self._time_settings = clock
        self.clocks = {colour: dataclasses.replace(clock) for colour in (BLACK, WHITE) if clock}

    def new_game(self) -> None:
        self.set_clock(self._time_settings)
        self._hopeless = []

    def _budget(self, board: Board, colour: int) -> Budget | None:
        own = Budget(seconds=SECONDS) if self._uses_all_time else self.player.budget
        if own is None or colour not in self.clocks:
            return own
        allowed = self.clocks[colour].allowance(len(board.moves), board.size**2)
        return own._replace(seconds=allowed if self._uses_all_time else min(own.seconds, allowed))

    def generate(self, board: Board, colour: int, cleanup: bool = False) -> Generator[None, None, int]:
        """Yields while it thinks, and returns a point or RESIGN. With `cleanup`, it first takes dead stones."""
        began, player = time.monotonic(), self.player
        mask, budget = player.candidates(board, colour, cleanup), self._budget(board, colour)
        varies = self._opt.T and len(board.moves) < max(OPENING * board.size**2, 2)
        if budget is None or not player.has_pass:
            noise = self._opt.T * self._random.gumbel(size=len(mask)) if varies else 0.0
            return player.best(board, colour, mask, noise)
        thinker = player.thinker(board)
        budget = budget._replace(seconds=budget.seconds - (time.monotonic() - began))
        yield from thinker.think(board, colour, player.searchable(mask), budget)
        lines = thinker.search.lines()
        if not (cleanup or mask.sum() == mask[-1]) and self._gives_up(board, colour, lines[0]):
            return RESIGN
        return self._draw(lines) if varies else lines[0].moves[0]

    def _draw(self, lines: list[Line]) -> int:
        good = [line for line in lines if line.q >= lines[0].q - NEARLY_BEST]
        logits = np.log([line.visits for line in good]) + self._opt.T * self._random.gumbel(size=len(good))
        return good[logits.argmax()].moves[0]

    def _gives_up(self, board: Board, colour: int, best: Line) -> bool:
        """A narrow loss is played out, and a handicap game gets time to turn."""
        far_behind = best.estimates.get("score", -np.inf) < -BEHIND * board.size
        lost = far_behind and (1 + best.estimates["value"]) / 2 < self._opt.resign
        ply = len(board.moves)
        self._hopeless = [each for each in self._hopeless if each != ply] + [ply] * lost
        late = ply >= (EARLIEST + EARLIEST_A_STONE * board.handicap * (colour == WHITE)) * board.size**2
        return late and all(ply - 2 * ago in self._hopeless for ago in range(HOPELESS_MOVES))
