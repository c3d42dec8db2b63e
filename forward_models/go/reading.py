"""From files to games, on every core, in the files' order."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, NamedTuple

from forward_models.data.sources import Entry
from forward_models.go.games import fingerprint, read_games
from forward_models.go.selection import Filters
from forward_models.go.sgf import Unusable
from forward_models.processes import process_pool, stop_pool
from forward_models.protocol import ForwardModelDied

JOB_BYTES, JOB_FILES = 256_000, 256
FEW_JOBS = 8  # are done before a process could have started
LARGE_BYTES = 8 * 2**20  # a larger collection is read in the caller, game by game, so that memory stays flat


class Game(NamedTuple):
    file: str
    record: dict[str, Any]
    digest: bytes
    partition: str | None


class Skipped(NamedTuple):
    file: str
    game: int | None  # its place in the file, from 1
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class Reader:
    size: int
    encoding: str | None
    filters: Filters

    def games(self, entries: Iterable[Entry]) -> Iterator[Game | Skipped]:
        for entry in entries:
            if entry.problem:
                yield Skipped(entry.name, None, entry.problem, entry.detail)
                continue
            for number, record in enumerate(read_games(entry.name, entry.data, self.size, self.encoding), 1):
                if isinstance(record, Unusable):
                    yield Skipped(entry.name, number, *record.args)
                elif objection := self.filters.objection(record, self.size):
                    yield Skipped(entry.name, number, objection)
                else:
                    yield Game(entry.name, self.filters.marked(record), fingerprint(record, self.size), entry.partition)

    def job(self, entries: list[Entry]) -> list[Game | Skipped]:
        return list(self.games(entries))

    def in_processes(self, entries: Iterable[Entry], processes: int) -> Generator[Game | Skipped, None, None]:
        jobs = _jobs(entries)
        for job in itertools.islice(jobs, FEW_JOBS if processes else None):
            yield from self.games(job)
        pool = process_pool(processes or 1)  # it starts a process only for a job
        pending: deque[Future[list[Game | Skipped]]] = deque()
        try:
            for job in jobs:
                large = len(job[-1].data) > LARGE_BYTES
                while len(pending) > (0 if large else 4 * processes):
                    yield from pending.popleft().result()
                if large:
                    yield from self.games(job)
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
