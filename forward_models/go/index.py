"""Builds a train and a test data set from game files, or adds to them."""

import json
import os
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from forward_models.data import pairs
from forward_models.data.indexed import IndexedDataset
from forward_models.data.sources import Entry, list_files, read_file
from forward_models.data.writer import DatasetWriter
from forward_models.go import torchnet
from forward_models.go.details import NEWER_KEYS, tables
from forward_models.go.games import fingerprint
from forward_models.go.model import board_size
from forward_models.go.ranks import garbled
from forward_models.go.reading import Game, Reader, Skipped
from forward_models.go.selection import Filters
from forward_models.protocol import ForwardModelError

SIZE, TEST_FRACTION = 19, 0.1
SKIPPED_SUFFIX = "_skipped.jsonl"


@dataclass
class Report:
    """The first four describe the data set, and the rest this import."""

    games: int = 0
    train: int = 0
    test: int = 0
    moves: int = 0
    added: int = 0
    duplicates: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    garbled: int = 0  # games read with a rank that may be in another encoding
    examples: dict[str, str] = field(default_factory=dict)  # the first file for each reason

    def reasons(self) -> list[str]:
        return [f"{count} skipped: {why} (first: {self.examples[why]})" for why, count in self.skipped.most_common()]


def index_games(
    sources: Sequence[str | Path],
    name: str,
    folder: str | Path,
    *,
    size: int | None = None,
    test_fraction: float | None = None,
    filters: Filters | None = None,
    replace: bool = False,
    processes: int = 0,
    progress: bool | None = False,
    compress: bool = False,
    encoding: str | None = None,
) -> Report:
    """Write `name`_train.h5 and `name`_test.h5, with the games that they held unless `replace`.

    The old files stay as they were until both new ones are complete.
    """
    folder, report, seen = Path(folder), Report(), set[bytes]()
    total = sum(map(_bytes_in, _files(sources)))
    folder.mkdir(parents=True, exist_ok=True)
    names = {partition: f"{name}_{partition}" for partition in ("train", "test")}
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / f".{name}.lock", timeout=0))
        except Timeout:
            raise ForwardModelError(f"another `moyo index` is writing {name} in {folder}") from None
        pairs.settle(folder / f"{names['test']}.h5")
        adding = not replace and any((folder / f"{each}.h5").exists() for each in names.values())
        if adding:
            with closing(IndexedDataset(list(names.values()), folder)) as old:
                size = _kept(old, "board_size", board_size(old), size)
                test_fraction = _kept(old, "test_fraction", old.attribute("test_fraction"), test_fraction)
                report.moves = _recall(old, seen)
        size, test_fraction = size or SIZE, TEST_FRACTION if test_fraction is None else test_fraction
        attrs = {"board_size": size, "test_fraction": test_fraction}
        writers = {
            partition: stack.enter_context(DatasetWriter(each, folder, attrs, compress, adding))
            for partition, each in names.items()
        }
        for writer in writers.values():
            writer.fill_in(NEWER_KEYS)
        disable = None if progress is None else not progress
        bar = stack.enter_context(tqdm(total=total, desc="indexing", unit="B", unit_scale=True, disable=disable))
        games = Reader(size, encoding, filters or Filters()).in_processes(_entries(sources, bar), processes)
        listing = folder / f".{name}{SKIPPED_SUFFIX}"  # until the import has succeeded, the old list stays
        stack.callback(listing.unlink, missing_ok=True)
        for game in stack.enter_context(closing(_usable(games, report, listing))):
            if game.digest in seen:
                report.duplicates += 1
                continue
            seen.add(game.digest)
            by_hash = "test" if int.from_bytes(game.digest[:8]) < test_fraction * 2**64 else "train"
            writers[game.partition or by_hash].append(game.record)
            report.added += 1
            report.moves += len(game.record["stones"]) - int(game.record["setup"])
            if report.added % 1000 == 0:  # one archive may be the whole job, so the count moves while the bar cannot
                bar.set_postfix_str(f"{report.added:,} games")
        if not (report.added or report.duplicates):
            found = "; ".join(report.reasons()) or "no files found"
            raise ForwardModelError(f"no usable game at --board_size {size}: {found}")
        writers["train"].finish_with_test(writers["test"])
        if report.skipped:
            listing.replace(folder / f"{name}{SKIPPED_SUFFIX}")
        else:
            (folder / f"{name}{SKIPPED_SUFFIX}").unlink(missing_ok=True)
    report.games, report.train, report.test = len(seen), writers["train"].count, writers["test"].count
    return report


def _kept(old: IndexedDataset, name: str, stored: float | None, given: float | None) -> Any:
    if None not in (stored, given) and stored != given:
        raise ForwardModelError(
            f"{old} were made with --{name} {stored}, not {given}: use the same value, or pass --replace"
        )
    return given if stored is None else stored


def _recall(old: IndexedDataset, seen: set[bytes]) -> int:
    """Note the games of a data set, and count their moves."""
    size, moves = board_size(old), 0
    for game in tables(old):
        seen.add(fingerprint(game, size))
        moves += len(game["stones"]) - int(game["setup"])
    return moves


def _files(sources: Sequence[str | Path]) -> Iterator[Path]:
    """A torchnet pair appears once, as its index. Our own output may lie among the sources."""
    indices: set[Path] = set()
    for path in list_files(sources):
        if path.suffix.lower() == ".bin" and torchnet.partner(path).exists():
            path = torchnet.partner(path)
        if path not in indices and not path.name.endswith((".h5", SKIPPED_SUFFIX)):
            if path.suffix.lower() == ".idx":
                indices.add(path)
            yield path


def _bytes_in(path: Path) -> int:
    path = torchnet.partner(path) if path.suffix.lower() == ".idx" else path
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _entries(sources: Sequence[str | Path], bar: tqdm) -> Iterator[Entry]:
    for path in _files(sources):
        yield from torchnet.read_pair(path) if path.suffix.lower() == ".idx" else read_file(path)
        bar.update(_bytes_in(path))


def _usable(games: Generator[Game | Skipped, None, None], report: Report, listing: Path) -> Generator[Game, None, None]:
    """Count and list the others."""
    with closing(games), listing.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for game in games:
            if isinstance(game, Skipped):
                report.skipped[game.reason] += 1
                report.examples.setdefault(game.reason, f"{game.file}: {game.detail}" if game.detail else game.file)
                file.write(json.dumps(game._asdict(), ensure_ascii=False) + "\n")
                continue
            if garbled(game.record["black_rank"]) or garbled(game.record["white_rank"]):
                report.garbled += 1
                report.examples.setdefault("garbled", game.file)
            yield game
