"""What chess adds to a match: UCI engines, and the games as one PGN file."""

import threading
import time
from collections.abc import Sequence

import numpy as np

from forward_models.chess import rules
from forward_models.chess.game import Chess
from forward_models.records import pgn
from framework.acting.search.arena import Arena
from framework.errors import writing
from framework.io.files import partial_of
from framework.tasks.chess.program import UciProgram
from framework.tasks.games.engine import SECONDS
from framework.tasks.games.matches.contest import Contest
from framework.tasks.games.matches.folder import GameLine, MatchFolder
from framework.tasks.games.matches.sides import Contestant, Program

FILE = "games.pgn"
_APPENDING = threading.Lock()


def _ending(state: np.ndarray, has_moves: bool, score: float) -> str:
    if not has_moves:
        return "ended in checkmate" if score else "ended in stalemate"
    if state[rules.REPEATS] >= 2:
        return "drawn by repetition"
    return (
        "drawn by the fifty-move rule" if state[rules.QUIET] >= rules.FIFTY_MOVES else "drawn by insufficient material"
    )


def _as_pgn(record: GameLine) -> str:
    game, names = Chess(), list[str]()
    states = game.initial(1)
    for action in record["actions"]:
        names.append(game.action_name(states, action))
        states = game.step(states, np.array([action]))
    white, black = reversed(record["players"]) if record["player"] else record["players"]
    tags = {"Event": "moyo match", "Site": "?", "Date": record["date"], "Round": str(record["number"])}
    tags |= {"White": white, "Black": black, "Result": record["result"]}
    return pgn.write(tags | {pgn.RANDOM_MOVES: str(len(record["opening"].split()))}, names)


class ChessContest(Contest):
    opens_by_policy = has_long_games = True

    def open_program(self, command: str) -> Program:
        return UciProgram(command, self.opt.timeout, self.given.get("seconds") or SECONDS)

    def conclude(
        self, record: GameLine, arena: Arena, row: int, sides: Sequence[Contestant], folder: MatchFolder
    ) -> GameLine:
        has_moves = bool(arena.game.choices(arena.states[[row]]).actions)
        result = pgn.result_of(record["score"] * (1 - 2 * record["player"]))
        ending = _ending(arena.states[row], has_moves, record["score"])
        return {"result": result, "ending": ending, "date": time.strftime("%Y.%m.%d")}

    def opened(self, folder: MatchFolder) -> None:
        """The file follows games.jsonl, whatever a killed match has left in it."""
        with writing(path := folder.path / FILE, "no game was played"), partial_of(path) as partial:
            partial.write_text("".join(map(_as_pgn, folder.records)), encoding="utf-8", errors="replace")
            partial.replace(path)

    def _append(self, record: GameLine, folder: MatchFolder) -> None:
        path, text = folder.path / FILE, _as_pgn(record).encode(errors="replace")
        with _APPENDING, writing(path, "the earlier games are whole"), path.open("ab") as file:
            file.write(text)

    def added(self, record: GameLine, folder: MatchFolder) -> None:
        self._append(record, folder)
        super().added(record, folder)

    def keep_unfinished(
        self, record: GameLine, arena: Arena, row: int, sides: Sequence[Contestant], folder: MatchFolder
    ) -> None:
        if any(isinstance(side, Program) for side in sides):  # it may show why that has failed
            self._append(record | {"result": "*", "date": time.strftime("%Y.%m.%d")}, folder)
