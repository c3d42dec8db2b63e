"""Games of Go between a checkpoint and an opponent."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.go import notation, results
from forward_models.go.board import Board
from forward_models.go.games import fingerprint
from forward_models.go.rules import BLACK, WHITE
from framework.errors import OpponentFailed, writing
from framework.tasks import matches
from framework.tasks.go.opponents import RESIGN, Network, Program, RandomMoves, Side
from framework.tasks.go.player import Player
from framework.tasks.play_options import GoMatchOptions, PlayerOptions, SearchOptions

TRIES = 100  # for a new opening, each at a higher temperature; a small board can run out of them


def _mark(board: Board) -> bytes:
    return fingerprint({"stones": board.stones, "setup": 0}, board.size)


def openings(player: Player, size: int, opt: GoMatchOptions) -> Iterator[Board]:
    """Each twice, and no two that are the same under a symmetry."""
    random, seen = np.random.default_rng(opt.seed), set()
    length = matches.OPENING_MOVES if opt.opening_moves is None else opt.opening_moves
    while True:
        for attempt in range(TRIES):
            board = Board(size, opt.komi)
            for _ in range(length):
                noise = random.gumbel(scale=1 + attempt / 10, size=size * size + 1)
                board.play(player.place(board, board.mover, noise), board.mover)
            if (mark := _mark(board)) not in seen:
                break
        seen.add(mark)
        yield from (board.after(length), board)


def _opponent(settings: PlayerOptions, search: SearchOptions, opt: GoMatchOptions) -> Side:
    if (name := matches.named_opponent(opt)) == matches.RANDOM:
        return RandomMoves(opt.seed)
    if not matches.is_checkpoint(name):
        return Program(name, opt.timeout)
    own = dataclasses.replace(settings, rank=None, **matches.foreign_code(name, vars(settings)))
    return Network(Player(name, own, opt.simulations_of_opponent(search)))


@dataclasses.dataclass
class _Game:
    number: int
    board: Board
    result: str = "Void"
    ending: str = ""  # how the result came about

    @property
    def our_colour(self) -> int:
        return BLACK if self.number % 2 else WHITE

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

    def save(self, folder: Path, ours: str, theirs: str) -> None:
        black, white = (ours, theirs) if self.our_colour == BLACK else (theirs, ours)
        text = notation.to_sgf(self.board, {"PB": black, "PW": white, "RE": self.result})
        with writing(path := folder / f"game-{self.number:04}.sgf", "the earlier games are whole"):
            path.write_text(text, encoding="utf-8", errors="replace")


def _play(games: Sequence[_Game], ours: Side, theirs: Side) -> None:
    """Side by side, so that the network judges their positions together."""
    for game in games:
        theirs.begin(game.board)
    for side, sign in itertools.cycle([(ours, 1), (theirs, -1)]):
        if all(game.ending for game in games):
            return
        if waiting := [game for game in games if not game.ending and game.board.mover == sign * game.our_colour]:
            for game, point in zip(waiting, side.moves([game.board for game in waiting]), strict=True):
                game.take(point, theirs)


def play_match(checkpoint: str, settings: PlayerOptions, search: SearchOptions, opt: GoMatchOptions) -> dict[str, Any]:
    player = Player(checkpoint, settings, search.simulations)
    size, ours = opt.board_size or player.board_size, Network(player)
    player.require_size(size)
    outcomes, endings, begun = Counter[float](), Counter[str](), set[bytes]()
    with closing(_opponent(settings, search, opt)) as theirs:
        theirs.begin(Board(size, opt.komi))
        folder = matches.claim_folder(opt.out, "game-0001.sgf")
        planned = map(_Game, range(1, opt.games + 1), openings(player, size, opt))
        while games := list(itertools.islice(planned, theirs.games_at_once)):
            begun |= {_mark(game.board) for game in games}
            try:
                _play(games, ours, theirs)
            finally:
                for game in games:
                    game.save(folder, ours.name, theirs.name)
            for game in games:
                outcomes[results.winner(game.result) * game.our_colour] += 1
                endings[game.ending] += 1
                side, moves = "Black" if game.our_colour == BLACK else "White", len(game.board.moves)
                print(
                    f"game {game.number}, as {side}: {game.result} after {moves} moves; won {outcomes[1]}", flush=True
                )
    return matches.summarize(theirs.name, outcomes, endings, len(begun), folder)
