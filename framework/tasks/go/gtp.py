"""The commands of the Go Text Protocol, with the extensions of KGS, Leela Zero and KataGo."""

import inspect
import json
import math
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator

import numpy as np

from forward_models.go import notation, results, scoring
from forward_models.go.board import Board, handicap_points
from forward_models.go.rules import BLACK, COLOUR, EMPTY
from forward_models.protocol import ForwardModelError
from framework.acting.search.arena import RESIGN
from framework.tasks.games.clock import Clock
from framework.tasks.go import analysis
from framework.tasks.go.analysis import colour_of, count_of
from framework.tasks.go.engine import GoEngine
from framework.tasks.go.player import rules_named
from framework.tasks.go.protocol import Answer


def _number(text: str) -> float:
    if not (re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) and math.isfinite(float(text))):
        raise ValueError("syntax error")
    return float(text)


def _seconds(text: str) -> float:
    return max(_number(text), 0.0)


class Commands:
    """Each public method is a command. One that fails raises a ValueError, and has changed nothing."""

    def __init__(self, engine: GoEngine, is_interrupted: Callable[[float], bool]) -> None:
        self._engine, self._player, self._is_interrupted = engine, engine.player, is_interrupted
        self._board = Board(self._player.board_size, 7.5 if self._player.komi is None else self._player.komi)
        self._board.scoring = self._player.rules or scoring.CHINESE

    def __call__(self, name: str, arguments: list[str]) -> Answer:
        command = getattr(self, name.replace("-", "_"))
        try:
            inspect.signature(command).bind(*arguments)
        except TypeError:
            raise ValueError("syntax error") from None
        return command(*arguments)

    def _begin(self, size: int, handicap: Iterable[int] = ()) -> None:
        board = Board(size, self._board.komi, [(point, BLACK) for point in handicap])
        board.scoring, self._board = self._board.scoring, board
        self._engine.new_game()

    def stop(self) -> None:
        """Like any command, it ends an analysis."""

    def quit(self) -> None:
        pass

    def boardsize(self, size: str) -> None:
        if count_of(size) not in self._player.sizes:
            raise ValueError("unacceptable size")
        self._begin(int(size))

    def clear_board(self) -> None:
        self._begin(self._board.size)

    def komi(self, points: str) -> None:
        self._board.komi = _number(points)

    def kgs_rules(self, name: str) -> None:
        self._board.scoring = rules_named(name)

    def kata_set_rules(self, first: str, *more: str) -> None:
        if not first.startswith("{"):
            return self.kgs_rules(" ".join([first, *more]))
        given = (
            json.loads(self.kata_get_rules()) | {"ko": self._board.scoring.ko} | json.loads(" ".join([first, *more]))
        )
        kind, bonus = (str(given[key]).upper() for key in ("scoring", "whiteHandicapBonus"))
        if kind not in ("AREA", "TERRITORY") or bonus not in (scoring.FULL, scoring.ALL_BUT_ONE, scoring.NONE):
            raise ValueError("unknown rules")
        if given["hasButton"] or str(given["tax"]).upper() == "ALL":
            raise ValueError(scoring.UNSUPPORTED)
        taxes_seki, suicide = str(given["tax"]).upper() == "SEKI", str(given["suicide"]).lower() == "true"
        ko = scoring.ko_rule(str(given["ko"]))
        self._board.scoring = scoring.Scoring(kind == "TERRITORY", bonus, taxes_seki, suicide, ko=ko)

    def kata_get_rules(self) -> str:
        territory, bonus, taxes_seki, suicide, button, _ = self._board.scoring
        fixed = {"hasButton": button, "ko": "POSITIONAL", "suicide": suicide, "tax": "SEKI" if taxes_seki else "NONE"}
        chosen = {"scoring": "TERRITORY" if territory else "AREA", "whiteHandicapBonus": bonus}
        return json.dumps(fixed | chosen, separators=(",", ":"), sort_keys=True)

    def fixed_handicap(self, count: str) -> str:
        return self._set_handicap(handicap_points(self._board.size, count_of(count)), "invalid number of stones")

    def place_free_handicap(self, count: str) -> str:
        size, wanted = self._board.size, count_of(count)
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
        self._begin(board.size, points)
        return self._vertices(points)

    def _vertices(self, points: Iterable[int]) -> str:
        return " ".join(notation.vertex(point, self._board.size) for point in points)

    def play(self, colour: str, vertex: str) -> None:
        mover, point = colour_of(colour), notation.point_of(vertex, self._board.size)
        if not self._board.allows(point, mover):
            raise ValueError("illegal move")
        self._board.play(point, mover)

    def _generate(self, colour: int, cleanup: bool = False, plays: bool = True) -> Generator[None, None, str]:
        began = time.monotonic()
        point = yield from self._engine.generate_on(self._board, colour, cleanup)
        if plays and point != RESIGN:
            self._board.play(point, colour)
            if colour in self._engine.clocks:
                self._engine.clocks[colour].spend(time.monotonic() - began)
        return "resign" if point == RESIGN else self._vertices([point])

    def reg_genmove(self, colour: str) -> str:
        return analysis.result_of(self._generate(colour_of(colour), plays=False))

    def genmove(self, colour: str) -> str:
        return analysis.result_of(self._generate(colour_of(colour)))

    def kgs_genmove_cleanup(self, colour: str) -> str:
        return analysis.result_of(self._generate(colour_of(colour), cleanup=True))

    def _analyze(self, words: tuple[str, ...], kata: bool, plays: bool) -> Iterator[str]:
        request = analysis.parse(words, self._board, kata)
        if not self._player.can_search:
            raise ValueError("analysis needs a residual network that was trained --with_value")
        if plays:
            if not request.allowed.all():
                raise ValueError("allow and avoid are only for analysis")
            return analysis.while_moving(self._player, self._board, request, self._generate(request.colour))
        return analysis.until_interrupted(self._player, self._board, request, self._is_interrupted)

    def lz_analyze(self, *words: str) -> Iterator[str]:
        return self._analyze(words, kata=False, plays=False)

    def lz_genmove_analyze(self, *words: str) -> Iterator[str]:
        return self._analyze(words, kata=False, plays=True)

    def kata_analyze(self, *words: str) -> Iterator[str]:
        return self._analyze(words, kata=True, plays=False)

    def kata_genmove_analyze(self, *words: str) -> Iterator[str]:
        return self._analyze(words, kata=True, plays=True)

    def undo(self) -> None:
        if not len(self._board.moves):
            raise ValueError("cannot undo")
        self._board.undo()

    def time_settings(self, main_time: str, byo_yomi_time: str, byo_yomi_stones: str) -> None:
        main, period, stones = _seconds(main_time), _seconds(byo_yomi_time), count_of(byo_yomi_stones)
        unlimited = (period and not stones) or not (main or period)
        self._engine.set_clock(None if unlimited else Clock(main, period, stones if period else 0))

    def kgs_time_settings(self, kind: str, *numbers: str) -> None:
        if len(numbers) != {"none": 0, "absolute": 1, "canadian": 3, "byoyomi": 3}.get(kind.lower()):
            raise ValueError("syntax error")
        if kind.lower() == "byoyomi":
            period = _seconds(numbers[1]) * bool(count_of(numbers[2]))
            self._engine.set_clock(Clock(_seconds(numbers[0]), period))
        else:
            self.time_settings(*(*numbers, "0", "0", "0")[:3])

    def time_left(self, colour: str, seconds: str, stones: str) -> None:
        side, left = colour_of(colour), (_seconds(seconds), int(_seconds(stones)))
        if side in self._engine.clocks or left[0]:  # without a limit, some programs send zeros
            self._engine.clocks.setdefault(side, Clock(0.0)).set_left(*left)

    def final_score(self) -> str:
        return notation.result_text(self._player.outcome(self._board).margin)

    def final_status_list(self, status: str) -> str:
        dead = self._player.outcome(self._board).dead
        stones = {"dead": dead, "alive": (self._board.colours() != EMPTY) & ~dead, "seki": []}
        if status not in stones:
            raise ValueError("syntax error")
        return self._vertices(np.flatnonzero(stones[status]))

    def loadsgf(self, first: str, *more: str) -> str:
        words = [first, *more]  # the protocol has no way to quote a name with spaces
        before = count_of(words.pop()) if more and more[-1].isdecimal() else None
        try:
            game, record = notation.open_game(" ".join(words))
        except ForwardModelError as error:
            raise ValueError(f"cannot load file: {error}") from None
        if game.size not in self._player.sizes:
            raise ValueError("cannot load file: unacceptable size")
        board = game if before is None else game.after(max(before - 1, 0))
        board.scoring = scoring.named(record["rules"]) or self._board.scoring
        has_komi = record["komi"] and not math.isnan(results.komi(record["komi"]))
        board.komi, self._board = game.komi if has_komi else self._board.komi, board
        rest = game.moves[len(board.moves) :, COLOUR]
        return "black" if (rest[0] if len(rest) else board.mover) == BLACK else "white"

    def showboard(self) -> str:
        return f"\n{notation.diagram(self._board)}"
