"""The records of a game whose states follow from a list of moves. They are read from PGN and from JSON lines."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.data.sources import Entry, read_file
from forward_models.games.base import NOBODY, BatchedGame, Played
from forward_models.games.luck import SEEDS
from forward_models.games.make import as_game
from forward_models.protocol import ForwardModelError, Unusable
from forward_models.records import details, json_lines, pgn
from forward_models.records.format import MAX_MOVES, RecordFormat, Stored, random_moves
from forward_models.records.pieces import pieces

UNNAMED_SIDES = ("first", "second")
SEED = "seed "  # begins the `start` of a game with chance
RATING_GROUP = 200
TRIED_DRAWS = 64  # to find a game's symmetries
TRIED_PLIES = 8  # to find a name that PGN cannot hold
_RATING = re.compile(r"\s*(\d{1,5})(?!\d)")
_COUNT = re.compile(rb"(?:^| )(\d+-\d+) $")


class MoveLists(RecordFormat):
    """`game` is only made from its name when a move must be read, since that may import the user's code."""

    move_keys = ("moves", "movers", "start")

    def __init__(self, name: str, game: BatchedGame | None = None, sides: tuple[str, str] | None = None) -> None:
        self.game_name, self._game = name, game
        self.sides = sides or self.game.sides or UNNAMED_SIDES
        self._latest: tuple[Stored | None, int, np.ndarray] = None, 0, np.empty(0)

    def __reduce__(self) -> Any:
        return _in_a_worker, (self.game_name, self.sides)

    @classmethod
    def of(cls, dataset: IndexedDataset, game: BatchedGame | None = None) -> Self:
        first, second = dataset.attribute("sides").split()
        return cls(dataset.attribute("game") if game is None else game.name, game, (first, second))

    @property
    def game(self) -> BatchedGame:
        if self._game is None:
            self._game = as_game(self.game_name)
        return self._game

    def for_data_set(self, old: IndexedDataset | None) -> Self:
        if not self.game.is_duel:
            raise ForwardModelError(
                f"a data set needs a zero-sum game of two with results from -1 to 1, which {self.game_name} is not"
            )
        if old is not None:
            self.require_fit(old)
            self.sides = self.of(old).sides
        return self

    def require_fit(self, dataset: IndexedDataset) -> None:
        if (actions := dataset.attribute("num_actions")) != self.game.num_actions:
            raise ForwardModelError(
                f"{dataset} is of a game with {actions} actions, but {self.game_name} has {self.game.num_actions}"
            )

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"sides": " ".join(self.sides), "num_actions": self.game.num_actions}

    def entries(self, path: Path, encoding: str | None) -> Iterator[Entry]:
        return read_file(path, partial(pieces, encoding))

    def read(self, entry: Entry, encoding: str | None) -> Iterator[dict[str, Any] | Unusable]:
        is_json, names = json_lines.is_json(entry.data), (self.game_name, self.game.name)
        for game in json_lines.games(entry.data, names) if is_json else pgn.games(entry.data):
            try:
                if isinstance(game, Unusable):
                    yield game
                else:
                    yield self._from_pgn(game) if isinstance(game, pgn.Scanned) else self._from_json(game)
            except Unusable as reason:
                yield reason

    @cached_property
    def _first(self) -> np.ndarray:
        return self.game.initial(1)

    @cached_property
    def _variants(self) -> set[str]:
        own_names = (name.rpartition(":")[2].partition("(")[0] for name in (self.game_name, self.game.name))
        return {"", "?", "standard", *(_plain(name) for name in (*own_names, *self.game.variants))}

    @cached_property
    def _name_unfit_for_pgn(self) -> str | None:
        """Among those of the first moves of one game."""
        states = self._first
        for _ in range(TRIED_PLIES):
            if not (actions := self.game.choices(states).actions):
                break
            for name in (self.game.action_name(states, action) for action in actions):
                if not pgn.can_hold(name):
                    return name
            states = self.game.step(states, np.array(actions[-1:]))
        return None

    def _from_pgn(self, game: pgn.Scanned) -> dict[str, Any]:
        if self.game.has_chance:
            raise Unusable("a game with chance, whose seed only JSON lines can hold")
        if self._name_unfit_for_pgn is not None:
            raise Unusable(
                "a game whose moves' names PGN cannot hold, so use JSON lines", self._name_unfit_for_pgn[:20]
            )
        tags = {name.lower(): value for name, value in game.tags.items()}
        rules = tags.get("variant", "").strip()
        if rules and _plain(rules) not in self._variants:
            raise Unusable(f"the variant {rules[:40]}")
        if game.fault:
            raise Unusable(game.fault)
        names, result = game.moves, tags.get("result", "").strip()
        if not game.ending and (count := _COUNT.search(names[-12:])) and count[1].decode() == result:
            names = names[: -len(result) - 1]
        elif game.is_cut_off and not names:
            raise Unusable("cut short")
        if names.count(b" ") > MAX_MOVES:
            raise Unusable("too long")
        states, start = self.game.set_up(tags["fen"]) if tags.get("fen", "").strip() else (self._first, "")
        played = self.game.read_names(states, names)
        if game.is_cut_off and names is game.moves and math.isnan(played.result):
            raise Unusable("cut short")
        stated = {outcome for text in (result, game.ending) if not math.isnan(outcome := pgn.outcome(text))}
        played.movers[: random_moves(tags.get(pgn.RANDOM_MOVES.lower(), ""))] = NOBODY
        sides, outcome = self._tags_of_sides(tags), stated.pop() if len(stated) == 1 else math.nan
        if sides == ("black", "white") and _colours(tags) == ["white", "black"]:  # as PGN's standard has the score
            outcome = 0.0 - outcome
        record = self._record(played, start, outcome)
        for side, tag in zip(self.sides, sides, strict=True):
            record[side] = tags.get(tag, "").strip()
            record[f"{side}_rank"] = tags.get(f"{tag}elo") or tags.get(f"{tag}rating", "")
        date = tags.get("date", "")
        record["date"] = tags.get("utcdate", date) if date[:1] in ("", "?") else date
        record["result"], record["rules"] = result or game.ending, rules
        record["time_control"], record["site"] = tags.get("timecontrol", ""), tags.get("site", "")
        record["event"], record["tags"] = tags.get("event", ""), game.tags
        return record

    def _tags_of_sides(self, tags: dict[str, str]) -> tuple[str, str]:
        """Unless the game says otherwise, the player who is named first begins, as in chess and in the Othello base."""
        if self.sides[0] in tags or self.sides[1] in tags:
            return self.sides
        return ("black", "white") if _colours(tags) == ["black", "white"] else ("white", "black")

    def _from_json(self, game: json_lines.Line) -> dict[str, Any]:
        if len(game.actions) > max(MAX_MOVES, self.game.max_moves):
            raise Unusable("too long")
        start = ""
        if self.game.has_chance:
            if type(seed := game.keys.get("seed")) is not int or not 0 <= seed < SEEDS:
                raise Unusable("a game with chance, but without its seed")
            start = f"{SEED}{seed}"
        played = self.game.read_moves(self.start_of(start), game.actions)
        played.movers[: game.opening] = NOBODY
        record = self._record(played, start, game.outcome)
        for side, name in zip(self.sides, game.names, strict=True):
            record[side], record[f"{side}_rank"] = name, ""
        record["date"], record["result"] = "", pgn.result_of(record["outcome"])
        return record | dict.fromkeys(("rules", "time_control", "site", "event"), "")

    def _record(self, played: Played, start: str, stated: float) -> dict[str, Any]:
        """Where the rules have ended the game, they know the result better than its record."""
        moves = played.actions.astype(np.int16 if self.game.num_actions <= 2**15 else np.int32)
        outcome = stated if math.isnan(played.result) else played.result
        return {"moves": moves, "movers": played.movers, "start": start, "outcome": float(outcome)}

    @cached_property
    def _images(self) -> np.ndarray:
        """[symmetries, actions]: where each action goes, under the symmetries that keep the first position."""
        game, states = self.game, self._first.repeat(TRIED_DRAWS, 0)
        obs, order = game.look(states).obs, np.tile(np.arange(game.num_actions, dtype=np.float32), (TRIED_DRAWS, 1))
        turned = game.augment(game.store(states, obs), {"policy": order}, np.arange(TRIED_DRAWS) / TRIED_DRAWS)
        keeps_it = (turned.obs == obs).reshape(TRIED_DRAWS, -1).all(1)
        return np.unique(np.vstack([order[:1], turned.targets["policy"][keeps_it]]).argsort(1), axis=0).astype("<i4")

    def fingerprint(self, record: Stored) -> bytes:
        images = self._images[:1] if record["start"] else self._images
        moves = min([image.take(record["moves"]).tobytes() for image in images])
        return hashlib.blake2b(record["start"].encode() + b"\0" + moves, digest_size=16).digest()

    def length(self, record: Stored) -> int:
        return len(record["moves"])

    def rank(self, text: str) -> int | None:
        """A rating. Programs write 0 for none."""
        return (int(found[1]) or None) if (found := _RATING.match(text)) else None

    def rank_of_flag(self, flag: str, text: str) -> int:
        return rating_of_flag(flag, text)

    def rank_group(self, rank: int) -> str:
        return f"{rank // RATING_GROUP * RATING_GROUP}-{(rank // RATING_GROUP + 1) * RATING_GROUP - 1}"

    def seconds(self, time_control: str) -> float:
        return pgn.seconds(time_control)

    def summary(self, dataset: IndexedDataset) -> dict[str, Any]:
        kinds = {"1-0": f"{self.sides[0]} wins", "0-1": f"{self.sides[1]} wins", "1/2-1/2": "draw", "*": "none"}
        results = Counter(details.column(dataset, "outcome", lambda outcome: kinds[pgn.result_of(outcome)], object))
        return {
            "results": dict(results.most_common()),
            "set_up": int(details.column(dataset, "start", bool, bool).sum()),
        }

    def start_of(self, start: str) -> np.ndarray:
        if start.startswith(SEED):
            return self.game.dealt([int(start.removeprefix(SEED))])
        try:
            return self.game.set_up(start)[0] if start else self._first
        except Unusable as reason:
            raise ForwardModelError(f"a record's first position is damaged: {reason}") from None

    def moves(self, record: Stored) -> list[int]:
        return record["moves"].tolist()

    def names(self, record: Stored) -> list[str]:
        return [self.game.action_name(self._states(record, ply), move) for ply, move in enumerate(self.moves(record))]

    def _states(self, record: Stored, ply: int) -> np.ndarray:
        """It goes on from the latest one if it can, so that walking through a game takes linear time."""
        known, reached, states = self._latest
        if known is not record or reached > ply:
            reached, states = 0, self.start_of(record["start"])
        for place in range(reached, ply):
            states = self.game.step(states, record["moves"][place : place + 1])
        self._latest = record, ply, states
        return states

    def state(self, record: Stored, ply: int) -> Any:
        states = self._states(record, ply)
        if self.game.takes_ranks:
            ranks = [[self.rank_or_nan(record[f"{side}_rank"]) for side in self.sides]]
            states = self.game.with_ranks(states, np.array(ranks))
        return self.game.own_state(deepcopy(states))  # the user may play on with it


@cache  # it gets the format anew with each job
def _in_a_worker(name: str, sides: tuple[str, str]) -> MoveLists:
    return MoveLists(name, as_game(name), sides)


def _colours(tags: dict[str, str]) -> list[str]:
    """In the file's order."""
    return [name for name in tags if name in ("white", "black")]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def rating_of_flag(flag: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text := str(text).strip()):
        raise ForwardModelError(f"{flag} {text!r} is not a rating such as 1800")
    return int(text)
