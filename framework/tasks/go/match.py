"""Games of Go in a match."""

import dataclasses
import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from forward_models.go import notation, results, scoring
from forward_models.go.board import Board, handicap_points
from forward_models.go.games import fingerprint
from forward_models.go.rules import BLACK, WHITE
from framework.acting.search.arena import OPENING_MOVES
from framework.errors import OpponentFailed, UsageError, writing
from framework.tasks.go.opponents import Network, Program, RandomMoves, Side
from framework.tasks.go.player import RESIGN, Player
from framework.tasks.matches.entrants import RANDOM, Entrant
from framework.tasks.matches.folder import MatchFolder, Pair, Record
from framework.tasks.matches.tournament import Contest
from framework.tasks.play_options import GoMatchOptions

TRIES = 100  # for a new opening, each at a higher temperature; a small board can run out of them


def _mark(board: Board) -> bytes:
    return fingerprint({"stones": board.stones, "setup": board.setup}, board.size)


def openings(player: Player, start: Board, length: int, seed: int) -> Iterator[Board]:
    """No two that are the same under a symmetry."""
    random, seen = np.random.default_rng(seed), set()
    while True:
        for attempt in range(TRIES if length else 1):
            board = start.after(0)
            for _ in range(length):
                noise = random.gumbel(scale=1 + attempt / 10, size=board.pass_move + 1)
                board.play(player.place(board, board.mover, noise), board.mover)
            if (mark := _mark(board)) not in seen:
                break
        seen.add(mark)
        yield board


@dataclasses.dataclass
class _Game:
    number: int
    opening: str
    board: Board
    our_colour: int
    result: str = "Void"
    ending: str = ""  # how the result came about

    def take(self, point: int, judge: Side) -> None:
        board = self.board
        if point == RESIGN:
            self.result, self.ending = f"{notation.LETTERS[-board.mover]}+R", "resigned"
            return
        board.play(point, board.mover)
        if board.is_over:
            if (result := judge.score(board)) is not None and math.isnan(results.winner(result)):
                raise OpponentFailed(f"{judge.name} gave the score {result!r}, which names no winner")
            self.result = result or notation.result_text(board.outcome().margin)
            self.ending = f"scored by {judge.name if result else 'area'}{' at the limit of moves' * (board.passes < 2)}"

    def save(self, path: Path, ours: str, theirs: str) -> None:
        black, white = (ours, theirs) if self.our_colour == BLACK else (theirs, ours)
        rules = {"RU": self.board.scoring.name()} if self.board.setup else {}
        text = notation.to_sgf(self.board, {"PB": black, "PW": white, "RE": self.result} | rules)
        with writing(path, "the earlier games are intact"):
            path.write_text(text, encoding="utf-8", errors="replace")


def _play(games: Sequence[_Game], ours: Side, theirs: Side, check: Callable[[], None]) -> Iterator[_Game]:
    """Side by side, so that the network judges their positions together. Yields each as it ends."""
    judge = ours if isinstance(ours, Program) and not isinstance(theirs, Program) else theirs
    for side, sign in itertools.cycle([(ours, 1), (theirs, -1)]):
        if all(game.ending for game in games):
            return
        check()
        if waiting := [game for game in games if not game.ending and game.board.mover == sign * game.our_colour]:
            for game, point in zip(waiting, side.moves([game.board for game in waiting]), strict=True):
                game.take(point, judge)
                if game.ending:
                    yield game


class GoContest(Contest[Side]):
    """The openings are drawn from the policy of the first player."""

    def __init__(self, entrants: list[Entrant], opt: GoMatchOptions, seconds: float | None) -> None:
        first, self._names_pairs = entrants[0], len(entrants) > 2
        player, self._opt, self._seconds = Player(first.name, first.settings, 0), opt, seconds
        player.require_size(size := opt.board_size or player.board_size)
        if not (points := handicap_points(size, opt.handicap)) and opt.handicap > 1:
            raise UsageError(f"a board of size {size} has no standard placement for --handicap {opt.handicap}")
        komi = (0.5 if opt.handicap else 7.5) if opt.komi is None else opt.komi
        self._start = Board(size, komi, [(point, BLACK) for point in points])
        self._start.scoring = scoring.CHINESE
        length = OPENING_MOVES if opt.opening_moves is None else opt.opening_moves
        self._uses = 1 if opt.handicap else 2  # of an opening
        self._undrawn, self._drawing = openings(player, self._start, length, opt.seed), threading.Lock()
        self._openings: list[Board] = []
        chosen = {"board_size": size, "komi": komi, "handicap": opt.handicap, "opening_moves": length, "seed": opt.seed}
        self.settings = {"first player": first.label, "--seconds": seconds} | {
            f"--{name}": chosen[name] for name in chosen
        }

    def _opening(self, number: int) -> Board:
        with self._drawing:
            self._openings += itertools.islice(self._undrawn, max(number + 1 - len(self._openings), 0))
            return self._openings[number]

    def open(self, entrant: Entrant, stack: ExitStack) -> Side:
        side: Side = RandomMoves(self._opt.seed)
        if entrant.is_checkpoint:
            seconds = None if entrant.simulations == 0 else self._seconds
            side = Network(Player(entrant.name, entrant.settings, entrant.simulations, seconds))
        elif entrant.name != RANDOM:
            side = stack.enter_context(closing(Program(entrant.name, self._opt.timeout)))
        side.begin(self._start, 0)
        return side

    def games_at_once(self, side: Side) -> int:
        return side.games_at_once

    def play(
        self, pair: Pair, sides: list[Side], numbers: list[int], folder: MatchFolder, check: Callable[[], None]
    ) -> Generator[Record, None, None]:
        begun, (ours, theirs) = [self._opening((number - 1) // self._uses) for number in numbers], sides
        swaps, opponent = not self._opt.handicap, theirs.name if isinstance(theirs, Program) else pair[1]
        games = [
            _Game(number, _mark(board).hex(), board.after(len(board.moves)), BLACK if number % 2 and swaps else WHITE)
            for number, board in zip(numbers, begun, strict=True)
        ]
        for side in sides:
            side.begin(self._start, numbers[0])
        try:
            for game in _play(games, ours, theirs, check):
                game.save(path := folder.game_path(pair, game.number), ours.name, theirs.name)
                record = {name: getattr(game, name) for name in ("number", "result", "ending", "opening")}
                record |= {"player": int(game.our_colour == WHITE), "moves": len(game.board.moves), "file": path.name}
                yield record | {"score": results.winner(game.result) * game.our_colour, "opponent": opponent}
        finally:
            for game in [game for game in games if not game.ending]:
                game.save(folder.game_path(pair, game.number), ours.name, theirs.name)

    def announce(self, record: Record, wins: int) -> None:
        side = "White" if record["player"] else "Black"
        pair = f" ({' against '.join(record['players'])})" if self._names_pairs else ""
        ending = f"{record['result']} after {record['moves']} moves"
        print(f"game {record['number']}, as {side}: {ending}; won {wins}{pair}", flush=True)
