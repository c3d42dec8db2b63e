"""From files to games, on every core, in the files' order."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from forward_models.data.sources import Entry, list_files
from forward_models.processes import process_pool, stop_pool
from forward_models.protocol import ForwardModelDied, ForwardModelError, Unusable
from forward_models.records.format import RecordFormat
from forward_models.records.selection import Filters

JOB_BYTES, JOB_FILES = 256_000, 256
FEW_JOBS = 8  # are done before a process could have started
LARGE_BYTES = 8 * 2**20  # a larger collection is read in the caller, game by game, so that memory stays flat
SKIPPED_SUFFIX = "_skipped.jsonl"


class Kept(NamedTuple):
    file: str
    record: dict[str, Any]
    digest: bytes
    partition: str | None


class Skipped(NamedTuple):
    file: str
    game: int | None  # its place in the file, from 1
    reason: str
    detail: str = ""


def check_encoding(encoding: str | None) -> None:
    try:
        b" ".decode(encoding or "ascii", "replace")
    except (LookupError, UnicodeError) as error:
        raise ForwardModelError(f"--encoding: {error}") from None


_Found = Kept | Skipped | None  # None comes before each file


@dataclass(frozen=True)
class Reader:
    format: RecordFormat
    encoding: str | None
    filters: Filters
    keeps_tags: bool = False
    derives: bool = False

    def files(self, sources: Sequence[str | Path]) -> Iterator[tuple[Path, str]]:
        """Each, with the folders above its source, which records do not keep. Our own output may lie among them."""
        above = ""

        def listed() -> Iterator[Path]:
            nonlocal above
            for source in sources:
                above = str(Path(source).expanduser()).removesuffix(Path(source).expanduser().name)
                yield from (path for path in list_files([source]) if not path.name.endswith((".h5", SKIPPED_SUFFIX)))

        return ((path, above) for path in self.format.files(listed()))

    def entries(self, path: Path, above: str) -> Iterator[Entry]:
        for entry in self.format.entries(path, self.encoding):
            yield entry._replace(source=entry.name.removeprefix(above))

    def games(self, entries: Iterable[Entry], processes: int = 0) -> Generator[Kept | Skipped, None, None]:
        number = 0
        with closing(self._in_processes(entries, processes)) as findings:
            for found in findings:
                number = 0 if found is None else number + 1
                if isinstance(found, Skipped) and found.game is not None:
                    yield found._replace(game=number)
                elif found is not None:
                    yield found

    def _read(self, entries: Iterable[Entry]) -> Iterator[_Found]:
        for entry in entries:
            if not entry.continues:
                yield None
            if entry.problem:
                yield Skipped(entry.name, None, entry.problem, entry.detail)
                continue
            for record in self.format.read(entry, self.encoding):
                try:
                    yield (
                        Skipped(entry.name, 0, *record.args)
                        if isinstance(record, Unusable)
                        else self._kept(entry, record)
                    )
                except Unusable as reason:
                    yield Skipped(entry.name, 0, *reason.args)

    def _kept(self, entry: Entry, record: dict[str, Any]) -> Kept:
        record["learn_from"], record["source"] = self.filters.learn_from(record, self.format), entry.source
        if not self.keeps_tags:
            record.pop("tags", None)
        if self.derives:
            record |= self.format.derived(record)
        return Kept(entry.name, record, self.format.fingerprint(record), entry.partition)

    def job(self, entries: list[Entry]) -> list[_Found]:
        return list(self._read(entries))

    def _in_processes(self, entries: Iterable[Entry], processes: int) -> Generator[_Found, None, None]:
        jobs = _jobs(entries)
        for job in itertools.islice(jobs, FEW_JOBS if processes else None):
            yield from self._read(job)
        pool = process_pool(processes or 1)  # it starts a process only for a job
        pending: deque[Future[list[_Found]]] = deque()
        try:
            for job in jobs:
                large = len(job[-1].data) > LARGE_BYTES
                while len(pending) > (0 if large else 4 * processes):
                    yield from pending.popleft().result()
                if large:
                    yield from self._read(job)
                else:
                    pending.append(pool.submit(self.job, job))
            for future in pending:
                yield from future.result()
        except BrokenProcessPool:
            raise ForwardModelDied("a reading process died, perhaps short of memory: lower --nprocess") from None
        finally:
            stop_pool(pool)


def _jobs(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    job: list[Entry] = []
    size = 0
    for entry in entries:
        job.append(entry)
        size += len(entry.data)
        if size >= JOB_BYTES or len(job) == JOB_FILES:
            yield job
            job, size = [], 0
    if job:
        yield job
