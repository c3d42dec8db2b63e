"""What Go adds to a match: handicaps, GTP engines, scoring and SGF files."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from forward_models.go import notation, results, rules, scoring
from forward_models.go.board import Board, handicap_points
from forward_models.go.features import Features
from forward_models.go.game import GoGame
from forward_models.go.games import RANDOM_MOVES, fingerprint
from forward_models.go.rules import BLACK
from framework.acting.search.arena import OPENING_MOVES, Arena
from framework.config.defaults import Values
from framework.errors import OpponentFailed, UsageError, writing
from framework.tasks.games.matches.contest import Contest
from framework.tasks.games.matches.entrants import Entrant
from framework.tasks.games.matches.folder import GameLine, MatchFolder
from framework.tasks.games.matches.sides import Contestant, Program
from framework.tasks.games.player import Player
from framework.tasks.go.player import GoPlayer
from framework.tasks.go.program import GtpProgram


class GoContest(Contest):
    opens_by_policy = has_long_games = True
    first: GoPlayer

    def __init__(self, entrants: Sequence[Entrant], given: Values) -> None:
        super().__init__(entrants, given)
        self.first.require_size(size := given.get("board_size") or self.first.board_size)
        self._handicap = given.get("handicap", 0)
        if not (points := handicap_points(size, self._handicap)) and self._handicap > 1:
            raise UsageError(f"a board of size {size} has no standard placement for --handicap {self._handicap}")
        komi = (0.5 if self._handicap else 7.5) if self.first.komi is None else self.first.komi
        self._start = Board(size, komi, [(point, BLACK) for point in points])
        self._start.scoring = self.first.rules or scoring.CHINESE
        self._opening_length = OPENING_MOVES if self.opt.opening_moves is None else self.opt.opening_moves
        self.our_seat = 1 if self._handicap else None

    def settings(self) -> dict[str, Any]:
        chosen = {"board_size": self._start.size, "komi": self._start.komi, "handicap": self._handicap}
        chosen |= {"opening_moves": self._opening_length, "rules": self.given.get("rules")}
        chosen["rank_gap"] = self.given.get("rank_gap")
        usual = {name: value for name, value in super().settings().items() if name != "game"}
        return usual | {f"--{name}": value for name, value in chosen.items()}

    def new_game(self) -> GoGame:
        """Only a referee: each player has planes of its own."""
        size = self._start.size
        return GoGame(Features("complete", False, size), size, self._start.komi, start=self._start)

    def open_program(self, command: str) -> Program:
        return GtpProgram(command, self.opt.timeout)

    def check_player(self, player: Player) -> None:
        assert isinstance(player, GoPlayer)
        player.require_size(self._start.size)

    def opening_identity(self, moves: list[int]) -> Hashable:
        """The same under a symmetry."""
        colours = self._start.mover * (-1) ** np.arange(len(moves))
        played = np.column_stack([moves, colours, np.full(len(moves), rules.NEVER)]).astype(np.int16)
        stones = np.concatenate([self._start.stones, played])
        return fingerprint({"stones": stones, "setup": self._start.setup}, self._start.size)

    def opened(self, folder: MatchFolder) -> None:
        """The lines of 0.2.0 have only a digest of their opening."""
        for record in folder.records:
            if "actions" not in record and (path := folder.path / record["file"]).exists():
                moves = notation.open_game(str(path))[0].moves[: self._opening_length, rules.POINT]
                record["opening"], record["actions"] = " ".join(map(str, moves)), moves.tolist()

    def conclude(
        self, record: GameLine, arena: Arena, row: int, sides: Sequence[Contestant], folder: MatchFolder
    ) -> GameLine:
        board, ending = _board(arena, row), record["ending"]
        if arena.resigned[row]:
            result = f"{notation.LETTERS[-board.mover]}+R"
        else:
            judge = next((side for side in reversed(sides) if isinstance(side, GtpProgram)), None)
            counted = judge.score(board) if judge else None
            if judge and counted is not None and math.isnan(results.winner(counted)):
                raise OpponentFailed(f"{judge.name} gave the score {counted!r}, which names no winner")
            result = counted or notation.result_text(board.outcome().margin)
            how = judge.name if judge and counted else "territory" if board.scoring.territory else "area"
            ending = f"scored by {how}{' at the limit of moves' * (board.passes < 2)}"
        found = {"result": result, "ending": ending, "score": results.winner(result) * (1 - 2 * record["player"])}
        return found | {"moves": len(board.moves), "file": self._save(record, board, result, folder)}

    def keep_unfinished(
        self, record: GameLine, arena: Arena, row: int, sides: Sequence[Contestant], folder: MatchFolder
    ) -> None:
        self._save(record, _board(arena, row), "Void", folder)

    def _save(self, record: GameLine, board: Board, result: str, folder: MatchFolder) -> str:
        names = [record["players"][0], record["opponent"]]
        black, white = reversed(names) if record["player"] else names
        named_rules = {"RU": board.scoring.name()} if board.setup or self.first.rules else {}
        details = {"PB": black, "PW": white, "RE": result, RANDOM_MOVES: str(len(record["opening"].split()))}
        text = notation.to_sgf(board, details | named_rules)
        with writing(
            path := folder.game_path(record["players"], record["number"], ".sgf"), "the earlier games are intact"
        ):
            path.write_text(text, encoding="utf-8", errors="replace")
        return path.name


def _board(arena: Arena, row: int) -> Board:
    assert isinstance(arena.game, GoGame)
    return arena.game.board_of(arena.states[row])
