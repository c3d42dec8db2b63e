"""Builds a train and a test data set from game files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from forward_models.go.games import Unusable, fingerprint, read_games
from forward_models.go.ranks import garbled
from forward_models.indexed import DatasetWriter
from forward_models.protocol import ForwardModelError
from forward_models.sources import list_files, read_file


@dataclass
class Report:
    games: int = 0
    train: int = 0
    test: int = 0
    moves: int = 0
    duplicates: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    garbled: int = 0  # games read with a rank that may be in another encoding
    examples: dict[str, str] = field(default_factory=dict)  # the first file for each reason

    def reasons(self) -> list[str]:
        return [f"{count} skipped: {why} (first: {self.examples[why]})" for why, count in self.skipped.most_common()]


def index_games(
    sources: Iterable[str | Path],
    name: str,
    folder: str | Path,
    *,
    size: int,
    test_fraction: float,
    progress: bool | None = False,
    compress: bool = False,
    encoding: str | None = None,
) -> Report:
    """Write `name`_train.h5 and `name`_test.h5. On any error, earlier files of that name stay as they were."""
    files = [path for path in list_files(sources) if path.suffix != ".h5"]  # our own output may lie among them
    report, seen, attrs = Report(), set(), {"board_size": size}
    with (
        DatasetWriter(f"{name}_train", folder, attrs, compress) as train,
        DatasetWriter(f"{name}_test", folder, attrs, compress) as test,
    ):
        for record in _records(files, size, encoding, report, progress):
            digest = fingerprint(record, size)
            if digest in seen:
                report.duplicates += 1
                continue
            seen.add(digest)
            (test if int.from_bytes(digest[:8]) < test_fraction * 2**64 else train).append(record)
            report.moves += len(record["stones"]) - int(record["setup"])
        if not seen:
            found = "; ".join(report.reasons()) or "no files found"
            raise ForwardModelError(f"no usable game at --board_size {size}: {found}")
    report.games, report.train, report.test = len(seen), train.count, test.count
    return report


def _records(
    files: list[Path], size: int, encoding: str | None, report: Report, progress: bool | None
) -> Iterator[dict[str, Any]]:
    total = sum(path.stat().st_size for path in files)
    disable = None if progress is None else not progress
    with tqdm(total=total, desc="indexing", unit="B", unit_scale=True, miniters=0, disable=disable) as bar:
        read = 0
        for path in files:
            for name, data in read_file(path):
                for game in read_games(name, data, size, encoding):
                    if isinstance(game, Unusable):
                        report.skipped[str(game)] += 1
                        report.examples.setdefault(str(game), name)
                    else:
                        read += 1
                        if garbled(game["black_rank"]) or garbled(game["white_rank"]):
                            report.garbled += 1
                            report.examples.setdefault("garbled", name)
                        yield game
                # One archive may be the whole job, so the count moves even while the bar cannot.
                bar.set_postfix_str(f"{read:,} games", refresh=False)
                bar.update(0)
            bar.update(path.stat().st_size)
