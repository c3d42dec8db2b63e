"""The games of a match. A game may add its engines, its first position, its scoring and its files."""

import threading
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame
from forward_models.games.make import as_game
from forward_models.games.openings import Openings
from forward_models.records.json_lines import deal_and_returns
from framework.acting.search.arena import OPENING_MOVES, Arena
from framework.config.defaults import Values
from framework.config.flags import settings_of
from framework.config.games import GameInputOptions
from framework.config.options import view
from framework.errors import UsageError
from framework.tasks.games.loading import open_player
from framework.tasks.games.matches.entrants import RANDOM, Entrant
from framework.tasks.games.matches.folder import GameLine, MatchFolder, Pair
from framework.tasks.games.matches.sides import Checkpoint, Contestant, Program, RandomMoves
from framework.tasks.games.matches.solo import play_apart
from framework.tasks.games.options import MatchOptions
from framework.tasks.games.player import Player
from framework.tasks.task import task_of


class Contest:
    """Game numbers count from 1, and share an opening while the pair's earlier player takes each seat in turn."""

    # Uniform first moves would give positions that no player meets, in a game with many bad ones.
    opens_by_policy = False
    our_seat: int | None = None  # that of each pair's earlier player, if the sides are not swapped
    has_long_games = False  # then each is announced

    def __init__(self, entrants: Sequence[Entrant], given: Values) -> None:
        self.opt, self.given = settings_of(MatchOptions, given), given
        self._first_entrant, self._names_pairs = entrants[0], len(entrants) > 2
        self.first = open_player(entrants[0].name, entrants[0].settings, given.get("game"))  # for the openings
        self._game_name = given.get("game") or task_of(self.first.agent.opt).game_name(self.first.agent.opt)
        if self.opt.opening_moves and not self.first.game.needs_openings:
            raise UsageError(f"{self.first.game.name} has no use for --opening_moves, and plays each game whole")
        self._openings: dict[int, Openings] = {}  # by their length
        self._own, self._making = threading.local(), threading.Lock()

    def settings(self) -> dict[str, Any]:
        """Those that must stay the same for a match to go on."""
        chosen = {name: self.given.get(name) for name in ("opening_moves", "seconds", "sample", "T")}
        found = {"game": self.first.game.name, "--seed": self.opt.seed}
        first = {"first player": self._first_entrant.label} if self.opens_by_policy else {}
        return found | first | {f"--{name}": value for name, value in chosen.items()}

    def new_game(self) -> BatchedGame:
        """One for each thread, since it may keep scratch space."""
        opt = self.first.agent.opt
        if self._game_name == task_of(opt).game_name(opt):
            return task_of(opt).game(opt)
        return as_game(self._game_name, view(opt, GameInputOptions).flat_cells)

    def _game(self) -> BatchedGame:
        if not hasattr(self._own, "game"):
            self._own.game = self.new_game()
        return self._own.game

    def open_program(self, command: str) -> Program:
        raise UsageError(
            f"{command!r} is neither a checkpoint nor the word random, and {self.first.game.name} has no engines"
        )

    def check_player(self, player: Player) -> None:
        pass

    def open(self, entrant: Entrant, stack: ExitStack) -> Contestant:
        side: Contestant
        if entrant.is_checkpoint:
            player = open_player(entrant.name, entrant.settings, self._game_name)
            self.check_player(player)
            player.limit(entrant.simulations, None if entrant.simulations == 0 else self.given.get("seconds"))
            side = Checkpoint(player)
        elif entrant.name == RANDOM:
            side = RandomMoves(self.opt.seed)
        else:
            side = stack.enter_context(closing(self.open_program(entrant.name)))
        side.begin(self._game())
        return side

    def opening_identity(self, moves: list[int]) -> Hashable:
        return tuple(moves)

    def _openings_for(self, sides: Sequence[Contestant]) -> Openings:
        # Random moves vary the games well enough, and a uniform opening could lose one before the player has moved.
        has_random = any(isinstance(side, RandomMoves) for side in sides)
        needs_none = (has_random and not self.opens_by_policy) or not self.first.game.needs_openings
        length = (0 if needs_none else OPENING_MOVES) if self.opt.opening_moves is None else self.opt.opening_moves
        with self._making:
            if length not in self._openings:
                game = self.new_game()
                logits = partial(self.first.opening_logits, game) if self.opens_by_policy else None
                self._openings[length] = Openings(game, length, self.opt.seed, logits, self.opening_identity)
            return self._openings[length]

    def _played_openings(self, pair: Pair, folder: MatchFolder) -> dict[int, str]:
        """A game keeps the opening of its twin, even if another release or machine has drawn that."""
        twins = [each for each in folder.records if each["players"] == pair and "actions" in each]
        seats = self.first.game.num_players
        return {} if self.our_seat is not None else {(each["number"] - 1) // seats: each["opening"] for each in twins}

    @staticmethod
    def _opening(new: Openings, played: dict[int, str], number: int) -> list[int]:
        return list(map(int, played[number].split())) if number in played else new(number)

    def play(
        self,
        pair: Pair,
        sides: Sequence[Contestant],
        numbers: list[int],
        folder: MatchFolder,
        check: Callable[[], None],
    ) -> Generator[GameLine, None, None]:
        """Each game as it ends. It calls `check` between moves."""
        if self.first.game.is_cooperative:
            yield from play_apart(self._game(), pair, sides, numbers, self.opt.seed, check)
            return
        openings = partial(self._opening, self._openings_for(sides), self._played_openings(pair, folder))
        arena = Arena(self._game(), [number - 1 for number in numbers], openings, self.our_seat, self.opt.seed)
        for side in sides:
            side.begin(arena.game)
        told = np.zeros(len(numbers), bool)
        try:
            for _ in arena.play(*sides):
                for row in np.flatnonzero(~told & ~np.isnan(arena.scores)).tolist():
                    record = self._record(arena, row, pair, sides)
                    record |= self.conclude(record, arena, row, sides, folder)
                    told[row] = True
                    yield record
                check()
        finally:
            for row in np.flatnonzero(~told).tolist():
                self.keep_unfinished(self._record(arena, row, pair, sides), arena, row, sides, folder)

    def _record(self, arena: Arena, row: int, pair: Pair, sides: Sequence[Contestant]) -> GameLine:
        record = {"players": pair, "number": arena.numbers[row] + 1, "player": int(arena.our_seats[row])}
        record |= {"score": float(arena.scores[row]) + 0.0, "opening": " ".join(map(str, arena.openings[row]))}
        record["ending"] = "resigned" if arena.resigned[row] else "played to the end"
        record["opponent"] = sides[1].name if isinstance(sides[1], Program) else pair[1]
        record |= deal_and_returns(arena.game, arena.seeds[row], arena.returns[row].tolist())
        return record | {"game": arena.game.name, "actions": arena.moves[row], **arena.game.record_details()}

    def conclude(
        self, record: GameLine, arena: Arena, row: int, sides: Sequence[Contestant], folder: MatchFolder
    ) -> GameLine:
        """What this game has to add to the record of one that has ended, or to change in it."""
        return {}

    def keep_unfinished(
        self, record: GameLine, arena: Arena, row: int, sides: Sequence[Contestant], folder: MatchFolder
    ) -> None:
        pass

    def opened(self, folder: MatchFolder) -> None:
        """Before the first game, with those of an earlier start."""

    def added(self, record: GameLine, folder: MatchFolder) -> None:
        """After the folder has taken a game, one thread at a time."""
        if self.has_long_games:
            side = (self.first.game.sides or ("first", "second"))[record["player"]].title()
            pair = f" ({' against '.join(record['players'])})" if self._names_pairs else ""
            ending = f"{record['result']} after {len(record['actions'])} moves"
            print(
                f"game {record['number']}, as {side}: {ending}; won {folder.wins[record['players']]}{pair}", flush=True
            )
