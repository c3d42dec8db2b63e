"""Times `moyo index --game chess` beside python-chess on the same cores, and compares the moves of every game.

With --copies N it indexes N different copies of the games instead, to show how time and memory grow.

python benchmarks/pgn.py ARCHIVE.tar.xz [--copies 10]
"""

import argparse
import io
import logging
import re
import tempfile
import time
from collections.abc import Iterator
from multiprocessing import Pool
from pathlib import Path

import chess.pgn
import numpy as np
from index import members, moyo_rate

import framework as rl
from forward_models import Record
from forward_models.chess import rules
from forward_models.processes import usable_cores

GAME = re.compile(rb"(?=^\[Event )", re.M)
GAMES_IN_A_JOB = 500


def jobs(archive: Path) -> Iterator[bytes]:
    for _, data in members(archive):
        games = GAME.split(data)[1:]
        yield from (b"".join(games[start : start + GAMES_IN_A_JOB]) for start in range(0, len(games), GAMES_IN_A_JOB))


def their_games(data: bytes) -> list[np.ndarray | None]:
    """A move is its two squares, and the piece of an underpromotion. A game with an error is None."""
    logging.disable()
    data = re.sub(rb"\](\r?\n){3,}", b"]\n\n", data)  # it would take two blank lines for the end of a game
    file, games = io.StringIO(data.decode("latin-1"), newline=None), []
    while game := chess.pgn.read_game(file):
        moves = [
            (move.from_square, move.to_square, (move.promotion or 0) % chess.QUEEN) for move in game.mainline_moves()
        ]
        games.append(None if game.errors else np.array(moves, np.int8).reshape(-1, 3))
    return games


def our_moves(record: Record) -> np.ndarray:
    moves = rules.MOVES[record.moves]
    moves[1 - record.state(0).mover :: 2, :2] ^= rules.MIRROR  # Black's are seen from its own side
    return moves


def compare(archive: Path) -> None:
    our_rate, began = moyo_rate([archive], "--game", "chess"), time.perf_counter()
    with Pool(usable_cores()) as pool:
        theirs = [game for games in pool.imap(their_games, jobs(archive)) for game in games]
    seconds = time.perf_counter() - began
    print(f"python-chess: {len(theirs):,} games in {seconds:.1f} s on {usable_cores()} cores")
    print(f"moyo is {our_rate * seconds / len(theirs):.1f} times as fast", flush=True)
    sound = [game for game in theirs if game is not None]
    pairs = zip(map(our_moves, rl.read_games(archive, "chess")), sound, strict=True)
    same = sum(np.array_equal(*pair) for pair in pairs)
    print(f"{same:,} of {len(sound):,} games have the same moves, and both refuse {len(theirs) - len(sound)} more")


def write_copies(archive: Path, copies: int, folder: Path) -> None:
    """Each copy counts its moves from another number, so that it is no duplicate."""
    games = b"\n".join(data for _, data in members(archive))
    for copy in range(1, copies + 1):
        start = f'[FEN "{chess.STARTING_FEN[:-1]}{copy + 1}"]\n'.encode()
        (folder / f"{copy}.pgn").write_bytes(GAME.sub(start, games))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--copies", type=int, default=0)
    args = parser.parse_args()
    if not args.copies:
        compare(args.archive)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_copies(args.archive, args.copies, Path(folder))
        for _ in range(2):  # the first start may have to compile the kernels
            moyo_rate([Path(folder, "1.pgn")], "--game", "chess")
        moyo_rate([Path(folder)], "--game", "chess")


if __name__ == "__main__":
    main()
