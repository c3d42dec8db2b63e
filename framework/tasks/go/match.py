"""Games between a checkpoint and an opponent."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.go import notation, results
from forward_models.go.board import Board
from forward_models.go.games import fingerprint
from forward_models.go.rules import BLACK, WHITE
from framework.errors import OpponentFailed, UsageError, writing
from framework.io import checkpoints
from framework.io.files import new_folders
from framework.tasks.go.opponents import RESIGN, Network, Program
from framework.tasks.go.play_options import MatchOptions, PlayerOptions
from framework.tasks.go.player import Player

Z = 1.959964  # for 95%
TRIES = 100  # for a new opening, each at a higher temperature; a small board can run out of them


def wilson(rate: float, games: int) -> list[float]:
    """The score interval of Wilson (1927), which also holds near 0 and 1."""
    middle, reach = rate + Z**2 / (2 * games), Z * math.sqrt(rate * (1 - rate) / games + (Z / (2 * games)) ** 2)
    return [min(max((middle + side * reach) / (1 + Z**2 / games), 0.0), 1.0) for side in (-1, 1)]


def _mark(board: Board) -> bytes:
    return fingerprint({"stones": board.stones, "setup": 0}, board.size)


def openings(player: Player, size: int, opt: MatchOptions) -> Iterator[Board]:
    """Each twice, and no two that are the same under a symmetry."""
    random, seen = np.random.default_rng(opt.seed), set()
    while True:
        for attempt in range(TRIES):
            board = Board(size, opt.komi)
            for _ in range(opt.opening_moves):
                noise = random.gumbel(scale=1 + attempt / 10, size=size * size + 1)
                board.play(player.place(board, board.mover, noise), board.mover)
            if (mark := _mark(board)) not in seen:
                break
        seen.add(mark)
        yield from (board.after(opt.opening_moves), board)


def _opponent(opt: MatchOptions, settings: PlayerOptions) -> Network | Program:
    if not (opt.opponent or "").strip():
        raise UsageError('--opponent is required: a checkpoint, or a command such as "gnugo --mode gtp"')
    assert opt.opponent
    path = Path(opt.opponent).expanduser()
    if not (path.is_dir() or (path.suffix == ".safetensors" and (path.is_file() or " " not in opt.opponent))):
        return Program(opt.opponent, opt.timeout)
    # What names code holds for it only if it was trained with the same.
    saved = checkpoints.load(path, "options")["options"]
    own: dict[str, Any] = {
        name: None for name in ("model_name", "feature_type") if vars(settings)[name] != saved.get(name)
    }
    return Network(Player(opt.opponent, dataclasses.replace(settings, rank=None, **own)))


def _folder(out: str | None) -> Path:
    """Its first game's file claims it."""
    for folder in [Path(out).expanduser()] if out else new_folders(Path("matches")):
        with writing(folder, "no game was played"):
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                if not any(folder.glob("game-*.sgf")):
                    (folder / "game-0001.sgf").touch(exist_ok=False)
                    return folder
    raise UsageError(f"{out} holds the games of another match: give another --out")


def _play(board: Board, sides: dict[int, Network | Program], judge: Network | Program) -> tuple[str, str]:
    """The result, and how it came about."""
    while not board.is_over:
        if (point := sides[board.mover].move(board)) == RESIGN:
            return f"{notation.LETTERS[-board.mover]}+R", "resigned"
        board.play(point, board.mover)
    result = judge.score(board)
    if result is not None and math.isnan(results.winner(result)):
        raise OpponentFailed(f"{judge.name} gave the score {result!r}, which names no winner")
    how = f"scored by {judge.name if result else 'area'}{'' if board.passes == 2 else ' at the limit of moves'}"
    return result or notation.result_text(board.outcome().margin), how


def play_match(checkpoint: str, settings: PlayerOptions, opt: MatchOptions) -> dict[str, Any]:
    player = Player(checkpoint, settings)
    size, ours = opt.board_size or player.board_size, Network(player)
    player.require_size(size)
    outcomes: Counter[float] = Counter()
    endings: Counter[str] = Counter()
    begun = set()
    with closing(_opponent(opt, settings)) as theirs:
        theirs.begin(Board(size, opt.komi))
        folder = _folder(opt.out)
        for number, board in enumerate(itertools.islice(openings(player, size, opt), opt.games), 1):
            colour, result = BLACK if number % 2 else WHITE, "Void"
            sides = {colour: ours, -colour: theirs}
            begun.add(_mark(board))
            try:
                theirs.begin(board)
                result, how = _play(board, sides, theirs)
            finally:
                text = notation.to_sgf(board, {"PB": sides[BLACK].name, "PW": sides[WHITE].name, "RE": result})
                with writing(path := folder / f"game-{number:04}.sgf", "the earlier games are whole"):
                    path.write_text(text, encoding="utf-8", errors="replace")
            outcomes[results.winner(result) * colour] += 1
            endings[how] += 1
            side = "Black" if colour == BLACK else "White"
            print(f"game {number}, as {side}: {result} after {len(board.moves)} moves; won {outcomes[1]}", flush=True)
    rate = (outcomes[1] + outcomes[0] / 2) / opt.games
    low, high = interval = wilson(rate, opt.games)
    print(f"Won {outcomes[1]} of {opt.games} against {theirs.name}: {rate:.1%} (95% interval {low:.1%} to {high:.1%}).")
    print(f"{', '.join(f'{count} {how}' for how, count in endings.items())}. The games are in {folder}.")
    if 2 * len(begun) < opt.games:
        print(f"Only {len(begun)} openings differed, so the interval may be too narrow: raise --opening_moves.")
    counts = {
        "games": opt.games,
        "openings": len(begun),
        "wins": outcomes[1],
        "losses": outcomes[-1],
        "draws": outcomes[0],
    }
    return {**counts, "win_rate": rate, "interval": interval, "endings": dict(endings), "out": str(folder)}
