"""Go's records: SGF, GIB and NGF files, DarkForest's data files, and the JSON lines of matches and self-play."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.indexing import kept
from forward_models.data.sources import Entry, read_file, whole
from forward_models.go import endings, games, lines, notation, ranks, results, rules, scoring, torchnet
from forward_models.go.board import Board
from forward_models.go.state import GoState
from forward_models.go.terms import handicap_of
from forward_models.protocol import ForwardModelError, Unusable
from forward_models.records import details, json_lines
from forward_models.records.format import TYPICAL_MOVES, RecordFormat, Stored
from forward_models.records.pieces import pieces

_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_UNITS = {"h": 3600, "m": 60, "s": 1, "": 1}


def board_size(dataset: IndexedDataset) -> int:
    size = dataset.attribute("board_size")
    if size is None or not rules.MIN_SIZE <= size <= rules.MAX_SIZE:
        raise ForwardModelError(f"{dataset} does not hold games of Go: make it with `moyo index`")
    return int(size)


@dataclass
class GoFormat(RecordFormat):
    """Without a `size`, it reads games on any board."""

    size: int | None = None
    max_handicap: int | None = None

    game_name, sides, move_keys = "go", ("black", "white"), ("stones", "setup")
    newer_keys = {**games.NEWER_KEYS, **endings.UNKNOWN}
    derived_keys = tuple(endings.UNKNOWN)

    def for_data_set(self, old: IndexedDataset | None) -> Self:
        size = self.size if old is None else kept(old, "board_size", board_size(old), self.size)
        return replace(self, size=size or rules.USUAL_SIZE)

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"board_size": self.size}

    @property
    def title(self) -> str:
        return f"of Go at --board_size {self.size}" if self.size else "of Go"

    def _size_of(self, record: Stored) -> int:
        return self.size or record["size"]

    def files(self, paths: Iterable[Path]) -> Iterator[Path]:
        """A torchnet pair appears once, as its index."""
        indices: set[Path] = set()
        for path in paths:
            if path.suffix.lower() == ".bin" and torchnet.partner(path).exists():
                path = torchnet.partner(path)
            if path not in indices:
                if path.suffix.lower() == ".idx":
                    indices.add(path)
                yield path

    def bytes_in(self, path: Path) -> int:
        return super().bytes_in(torchnet.partner(path) if path.suffix.lower() == ".idx" else path)

    def entries(self, path: Path, encoding: str | None) -> Iterator[Entry]:
        return torchnet.read_pair(path) if path.suffix.lower() == ".idx" else read_file(path, _pieces)

    def read(self, entry: Entry, encoding: str | None) -> Iterator[dict[str, Any] | Unusable]:
        if not entry.name.lower().endswith(".jsonl"):
            return games.read_games(entry.name, entry.data, self.size, encoding)
        found = json_lines.games(entry.data, [self.game_name])
        return (line if isinstance(line, Unusable) else lines.record_of(line, self.size) for line in found)

    def derived(self, record: Stored) -> Stored:
        komi, handicap = results.komi(record["komi"]), self.handicap(record)
        bonus = (scoring.named(record["rules"]) or scoring.JAPANESE).area_bonus(handicap)
        board = Board(self._size_of(record), (results.usual_komi(handicap) if math.isnan(komi) else komi) + bonus)
        board.stones, result = record["stones"], "" if math.isnan(komi) else record["result"]
        return endings.ending(board, result, record["territory"], len(board.stones)).stored()

    def fingerprint(self, record: Stored) -> bytes:
        return games.fingerprint(record, self._size_of(record))

    def length(self, record: Stored) -> int:
        return len(record["stones"]) - int(record["setup"])

    def has_moves(self, record: Stored) -> bool:
        return bool((record["stones"][record["setup"] :, rules.POINT] != self._size_of(record) ** 2).any())

    def handicap(self, record: Stored) -> int:
        return handicap_of(record["stones"], int(record["setup"]), self._size_of(record))

    def objection(self, record: Stored) -> str | None:
        too_many = self.max_handicap is not None and self.handicap(record) > self.max_handicap
        return "above --max_handicap" if too_many else None

    def is_garbled(self, record: Stored) -> bool:
        return ranks.garbled(record["black_rank"]) or ranks.garbled(record["white_rank"])

    def rank(self, text: str) -> int | None:
        return ranks.strength(text)

    def rank_of_flag(self, flag: str, text: str) -> int:
        return ranks.from_flag(flag, text)

    def rank_group(self, rank: int) -> str:
        return ranks.name(rank)

    def seconds(self, time_control: str) -> float:
        """From `TM`, in seconds or as in 2h30m, and then a comma and `OT`, as servers write it."""
        main, _, overtime = time_control[:200].lower().partition(",")
        amounts = re.findall(rf"{_NUMBER}\s*([hms]?)", main)
        per_move = 0.0
        if canadian := re.search(rf"([1-9]\d{{0,3}})\s*/\s*{_NUMBER}", overtime):
            per_move = float(canadian[2]) / int(canadian[1])
        elif period := re.search(rf"\d\s*[x×*]\s*{_NUMBER}", overtime) or re.search(_NUMBER, overtime):
            per_move = float(period[1])
        total = sum(float(number) * _UNITS[unit] for number, unit in amounts) + TYPICAL_MOVES * per_move
        return total or math.nan

    def handicaps(self, dataset: IndexedDataset) -> np.ndarray:
        return np.array([self.handicap(record) for record in details.moves_of(dataset, self)], int)

    def summary(self, dataset: IndexedDataset) -> dict[str, Any]:
        handicaps = Counter(self.handicaps(dataset).tolist())
        territory = details.column(dataset, "territory", len, int, self.newer_keys["territory"])
        return {
            "board_size": self.size,
            "handicaps": {str(stones): handicaps[stones] for stones in sorted(handicaps)},
            "results": dict(Counter(details.column(dataset, "result", _kind_of_result, object)).most_common()),
            "with_territory": int(np.count_nonzero(territory)),
        }

    def moves(self, record: Stored) -> list[int]:
        return record["stones"][record["setup"] :, rules.POINT].tolist()

    def names(self, record: Stored) -> list[str]:
        return [notation.vertex(point, self._size_of(record)) for point in self.moves(record)]

    def state(self, record: Stored, ply: int) -> GoState:
        """With the komi, the rules and the ranks that training takes the record to have."""
        game = Board(self._size_of(record), results.komi(record["komi"]))
        game.stones, game.setup = record["stones"], int(record["setup"])
        game.scoring = scoring.named(record["rules"]) or scoring.JAPANESE
        handicap = game.handicap
        if math.isnan(game.komi):
            game.komi = results.usual_komi(handicap)
        board = game.after(ply)
        board.komi += game.area_komi - board.area_komi  # for handicap stones that are still to be played
        colour = int(game.moves[ply, rules.COLOUR]) if ply < len(game.moves) else board.mover
        strengths = (ranks.strength_or_default(record[f"{side}_rank"]) for side in self.sides)
        gap = ranks.gap(self.rank_or_nan(record["black_rank"]), self.rank_or_nan(record["white_rank"]), handicap)
        return GoState(board, colour, dict(zip((rules.BLACK, rules.WHITE), strengths, strict=True)), gap)


def _pieces(name: str, file: IO[bytes], size: int) -> Iterator[Entry]:
    if name.lower().endswith(".pgn"):
        return iter([Entry(name, problem="PGN, whose game must be named, as in --game chess")])
    return pieces(None, name, file, size) if name.lower().endswith(".jsonl") else whole(name, file, size)


def _kind_of_result(text: str) -> str:
    if abs(winner := results.winner(text)) != 1:
        return "draw" if winner == 0 else "none"
    how = "resignation" if results.resigned(text) else "other" if results.margin(text) is None else "points"
    return f"{notation.LETTERS[int(winner)]}+{how}"
