"""Builds a train and a test data set from game files, or adds to them."""

import json
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from forward_models.data.indexed import IndexedDataset
from forward_models.data.indexing import TEST_FRACTION, Seen, kept, locked
from forward_models.data.sources import Entry
from forward_models.data.writer import DatasetWriter
from forward_models.protocol import ForwardModelError
from forward_models.records.details import moves_of
from forward_models.records.format import RecordFormat
from forward_models.records.reading import SKIPPED_SUFFIX, Kept, Reader, Skipped
from forward_models.records.selection import Filters

WRITTEN_AT_ONCE = 8192  # games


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

    def skip(self, game: Skipped) -> None:
        self.skipped[game.reason] += 1
        self.examples.setdefault(game.reason, f"{game.file}: {game.detail}" if game.detail else game.file)

    def reasons(self) -> list[str]:
        return [f"{count} skipped: {why} (first: {self.examples[why]})" for why, count in self.skipped.most_common()]

    def nothing_usable(self, format: RecordFormat) -> ForwardModelError:
        return ForwardModelError(f"no usable game {format.title}: {'; '.join(self.reasons()) or 'no files found'}")


def index_games(
    sources: Sequence[str | Path],
    name: str,
    folder: str | Path,
    format: RecordFormat,
    *,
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
    folder, report, filters = Path(folder), Report(), filters or Filters()
    total = sum(format.bytes_in(path) for path, _ in Reader(format, encoding, filters).files(sources))
    names = {partition: f"{name}_{partition}" for partition in ("train", "test")}
    with ExitStack() as stack:
        stack.enter_context(locked(folder, name))
        seen = stack.enter_context(closing(Seen()))
        adding = not replace and any((folder / f"{each}.h5").exists() for each in names.values())
        if adding:
            with closing(IndexedDataset(list(names.values()), folder)) as old:
                format = format.for_data_set(old)
                test_fraction = kept(old, "test_fraction", old.attribute("test_fraction"), test_fraction)
                for record in moves_of(old, format):
                    seen.add(format.fingerprint(record))
                    report.moves += format.length(record)
        else:
            format = format.for_data_set(None)
        test_fraction = TEST_FRACTION if test_fraction is None else float(test_fraction)
        attrs = format.attributes() | {"test_fraction": test_fraction}
        writers = {
            partition: stack.enter_context(DatasetWriter(each, folder, attrs, compress, adding))
            for partition, each in names.items()
        }
        for writer in writers.values():
            writer.fill_in(format.newer_keys)
        disable = None if progress is None else not progress
        bar = stack.enter_context(tqdm(total=total, desc="indexing", unit="B", unit_scale=True, disable=disable))
        reader = Reader(format, encoding, filters, derives=True)
        listing = folder / f".{name}{SKIPPED_SUFFIX}"  # until the import has succeeded, the old list stays
        stack.callback(listing.unlink, missing_ok=True)
        games = _usable(reader.games(_entries(reader, sources, bar), processes), format, report, listing)
        waiting: dict[str, list[dict[str, Any]]] = {partition: [] for partition in names}
        for game in stack.enter_context(closing(games)):
            if not seen.add(game.digest):
                report.duplicates += 1
                continue
            partition = game.partition or (
                "test" if int.from_bytes(game.digest[:8]) < test_fraction * 2**64 else "train"
            )
            waiting[partition].append(game.record)
            report.added += 1
            report.moves += format.length(game.record)
            if report.added % WRITTEN_AT_ONCE == 0:
                _write(waiting, writers)
                bar.set_postfix_str(f"{report.added:,} games")  # the bar cannot move within an archive
        if not (report.added or report.duplicates):
            raise report.nothing_usable(format)
        _write(waiting, writers)
        writers["train"].finish_with_test(writers["test"])
        if report.skipped:
            listing.replace(folder / f"{name}{SKIPPED_SUFFIX}")
        else:
            (folder / f"{name}{SKIPPED_SUFFIX}").unlink(missing_ok=True)
    report.train, report.test = writers["train"].count, writers["test"].count
    report.games = report.train + report.test
    return report


def _write(waiting: dict[str, list[dict[str, Any]]], writers: dict[str, DatasetWriter]) -> None:
    for partition, records in waiting.items():
        if records:
            columns: dict[str, Any] = {key: [record[key] for record in records] for key in records[0]}
            columns["learn_from"] = np.array(columns["learn_from"], np.int8)
            writers[partition].extend(columns)
            records.clear()


def _entries(reader: Reader, sources: Sequence[str | Path], bar: tqdm) -> Iterator[Entry]:
    for path, above in reader.files(sources):
        yield from reader.entries(path, above)
        bar.update(reader.format.bytes_in(path))


def _usable(
    games: Generator[Kept | Skipped, None, None], format: RecordFormat, report: Report, listing: Path
) -> Generator[Kept, None, None]:
    """Count and list the others."""
    with closing(games), listing.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for game in games:
            if isinstance(game, Skipped):
                report.skip(game)
                file.write(json.dumps(game._asdict(), ensure_ascii=False) + "\n")
                continue
            if format.is_garbled(game.record):
                report.garbled += 1
                report.examples.setdefault("garbled", game.file)
            yield game
