"""Writes a share of self-play's games into the run folder, in the form that `moyo index` reads."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forward_models.games.base import BatchedGame
from forward_models.records.json_lines import FILE, deal_and_returns
from framework.acting.search.self_play import Finished
from framework.comm.group import Group
from framework.errors import UsageError, writing
from framework.io.run_folder import RESUMABLE


class KeptGames:
    """A resumed run plays again what followed its last save, so it first takes those games out of the file."""

    def __init__(self, game: BatchedGame, group: Group) -> None:
        self._game, self._group = game, group
        self._owed, self._bytes = 0.0, 0  # a share of a game; what the file should hold

    def add(self, games: list[Finished], share: float, folder: Path, step: int) -> None:
        lines = []
        for game in games:
            self._owed += share
            if self._owed >= 1 - 1e-9:
                self._owed -= 1
                lines.append(self._line(game, step))
        if not self._group.total(len(lines)):
            return
        data = "".join(line for part in self._group.gather(lines) for line in part).encode()
        if not self._group.rank:
            self._write(folder / FILE, data)

    def _line(self, game: Finished, step: int) -> str:
        opening = " ".join(map(str, game.moves[: len(game.moves) - len(game.rows["value"])]))
        line = {"game": self._game.name, "actions": game.moves, "score": game.returns[0], "opening": opening}
        line |= {"step": step, **deal_and_returns(self._game, game.seed, game.returns)}
        return json.dumps(line | self._game.record_details()) + "\n"

    def _write(self, path: Path, data: bytes) -> None:
        with writing(path, RESUMABLE), path.open("a+b") as file:
            size = file.seek(0, os.SEEK_END)
            if size and not self._bytes:
                file.seek(0)
                if b'"step"' not in file.readline():
                    raise UsageError(
                        f"--keep_games would replace {path}, which self-play has not written: move it away"
                    )
            file.truncate(kept := min(self._bytes, size))
            file.write(data)
        self._bytes = kept + len(data)

    def state_dict(self) -> dict[str, Any]:
        return {"owed": self._owed, "bytes": self._bytes}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._owed, self._bytes = saved.get("owed", 0.0), saved.get("bytes", 0)
