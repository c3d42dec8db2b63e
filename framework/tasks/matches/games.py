"""A match in any game but Go, which has engines and records of its own."""

import itertools
from collections.abc import Callable, Generator
from contextlib import ExitStack

import numpy as np

from framework.acting.search.arena import OPENING_MOVES, Arena, Openings, at_random, searching
from framework.errors import UsageError
from framework.tasks.matches.entrants import RANDOM, Entrant
from framework.tasks.matches.folder import MatchFolder, Pair, Record
from framework.tasks.matches.tournament import Contest
from framework.tasks.play_options import MatchOptions, SearchOptions
from framework.tasks.players import GamePlayer, load_player

AT_ONCE = 128  # games


class GameContest(Contest[GamePlayer | None]):
    """None plays at random."""

    def __init__(self, first: Entrant, search: SearchOptions, opt: MatchOptions) -> None:
        self._first, self._named, self._opt = first, search.game, opt
        self.settings = {"game": self._load(first, search.game).game.name, "--seed": opt.seed}
        self.settings["--opening_moves"] = opt.opening_moves
        self._openings: dict[int, Openings] = {}  # by their length

    @staticmethod
    def _load(entrant: Entrant, game: object) -> GamePlayer:
        return load_player(entrant.name, entrant.simulations, game, **entrant.settings.changes())

    def open(self, entrant: Entrant, stack: ExitStack) -> GamePlayer | None:
        if entrant is self._first:
            player = self._load(entrant, self._named)
            self._game = player.game  # a new one for each thread, since it may keep scratch space
            return player
        if not (entrant.is_checkpoint or entrant.name == RANDOM):
            raise UsageError(f"{entrant.name!r} is neither a checkpoint nor the word random; only Go has engines")
        return self._load(entrant, self._game) if entrant.is_checkpoint else None

    def games_at_once(self, side: GamePlayer | None) -> int:
        return AT_ONCE

    def play(
        self,
        pair: Pair,
        sides: list[GamePlayer | None],
        numbers: list[int],
        folder: MatchFolder,
        check: Callable[[], None],
    ) -> Generator[Record, None, None]:
        opt, random = self._opt, np.random.default_rng([self._opt.seed, numbers[0]])
        # Random moves vary the games well enough, and a random opening could lose one before the player has moved.
        opening_moves = OPENING_MOVES * all(sides) if opt.opening_moves is None else opt.opening_moves
        game = next((side.game for side in sides if side), self._game)
        drawn = self._openings.setdefault(opening_moves, Openings(opening_moves, opt.seed))
        arena = Arena(game, [number - 1 for number in numbers], drawn)
        openings = [" ".join(map(str, moves)) for moves in arena.moves]
        rounds = arena.play(*(searching(side.search) if side else at_random(random) for side in sides))
        told = np.zeros(len(numbers), bool)
        for _ in itertools.chain(rounds, [None]):  # a score is known in the round after the last move
            for row in np.flatnonzero(~told & ~np.isnan(arena.scores)).tolist():
                told[row], seat, score = True, int(arena.our_seats[row]), float(arena.scores[row]) + 0.0
                game_record = {"number": numbers[row], "player": seat, "score": score, "ending": "played to the end"}
                yield game_record | {"opening": openings[row], "actions": arena.moves[row]}
            check()
