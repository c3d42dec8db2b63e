"""Times `moyo index` beside sgfmill, which parses and replays the same games in one process.

With --copies N it also indexes N different copies of the games, to show how time and memory grow.

python benchmarks/index.py ARCHIVE.tar.gz... [--copies 10]
"""

import argparse
import io
import json
import re
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil
from sgfmill import sgf, sgf_moves

MOVE = re.compile(rb";[BW]\[[a-s]{2}\]")


def members(archive: Path) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    with tarfile.open(archive) as tar:
        yield from ((member, file.read()) for member in tar if (file := tar.extractfile(member)))


def sgfmill_rate(archives: list[Path]) -> float:
    games, began = 0, time.perf_counter()
    for archive in archives:
        for _, data in members(archive):
            games += 1
            with suppress(ValueError):
                board, plays = sgf_moves.get_setup_and_moves(sgf.Sgf_game.from_bytes(data))
                for colour, point in plays:
                    if point:
                        board.play(*point, colour)
    return games / (time.perf_counter() - began)


def moyo_rate(sources: list[Path], *flags: str) -> float:
    """Of the whole command, start-up and writing included."""
    with tempfile.TemporaryDirectory() as out:
        words = ["index", *sources, "--datasource", "games", "--dataset_dir", out, "--json", *flags]
        began, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-m", "framework", *words], stdout=PIPE)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.1)
        seconds, report = time.perf_counter() - began, json.load(process.stdout)
    games = report["games"] + report["duplicates"] + sum(report["skipped"].values())
    print(f"moyo: {games:,} games in {seconds:.1f} s, {games / seconds:,.0f} a second, {peak / 1e6:.0f} MB in all")
    return games / seconds


def write_copies(archives: list[Path], copies: int, target: Path) -> None:
    """Copy n has n passes after its first move, so that it is no duplicate."""
    with tarfile.open(target, "w:gz", compresslevel=1) as tar:
        for copy in range(copies):
            for member, data in (pair for archive in archives for pair in members(archive)):
                changed = MOVE.sub(rb"\g<0>" + b";W[]" * copy, data, count=1)
                member.size = len(changed)
                tar.addfile(member, io.BytesIO(changed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archives", nargs="+", type=Path)
    parser.add_argument("--copies", type=int, default=0)
    args = parser.parse_args()
    ours, theirs = moyo_rate(args.archives), sgfmill_rate(args.archives)
    print(f"sgfmill: {theirs:,.0f} games a second; moyo is {ours / theirs:.1f} times as fast")
    if args.copies:
        with tempfile.TemporaryDirectory() as folder:
            write_copies(args.archives, args.copies, Path(folder, "copies.tar.gz"))
            moyo_rate([Path(folder)])


if __name__ == "__main__":
    main()
