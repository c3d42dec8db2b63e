"""Plays every pair of players, on several threads, and leaves out the games that the folder already has."""

import heapq
import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import torch

from forward_models.processes import usable_cores
from framework.errors import UsageError
from framework.tasks.games.matches.contest import Contest
from framework.tasks.games.matches.entrants import Entrant
from framework.tasks.games.matches.folder import MatchFolder, Pair, open_folder
from framework.tasks.games.matches.summary import summarize
from framework.tasks.games.options import MatchOptions

MOST_THREADS = 8  # by default; each has its own copy of every engine


class Stopped(Exception):
    """Another thread has failed, or the user has interrupted."""


@contextmanager
def _cores_shared_by(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(max(before // threads, 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _jobs(sizes: dict[Pair, int], games: int, folder: MatchFolder) -> Iterator[tuple[Pair, list[int]]]:
    """By game and then by pair, so that a match that is cut off has treated all pairs alike."""
    done = {(record["players"], record["number"]) for record in folder.records}

    def of_pair(pair: Pair) -> Iterator[tuple[Pair, list[int]]]:
        left = (number for number in range(1, games + 1) if (pair, number) not in done)
        while numbers := list(itertools.islice(left, sizes[pair])):
            yield pair, numbers

    return heapq.merge(*map(of_pair, sizes), key=lambda job: job[1][0])


def _most_threads(entrants: list[Entrant], opt: MatchOptions) -> int:
    if any(entrant.is_checkpoint and entrant.settings.get("device", "auto").startswith("mps") for entrant in entrants):
        if (opt.nthread or 1) > 1:
            raise UsageError("MPS crashes when several threads use it: leave out --nthread, or use --device cpu")
        return 1
    return opt.nthread or min(usable_cores(), MOST_THREADS)


def play_match(contest: Contest, entrants: list[Entrant], opt: MatchOptions) -> dict[str, Any]:
    labels, stop = [entrant.label for entrant in entrants], threading.Event()
    pairs = list(itertools.combinations(labels, 2))
    recording = threading.Lock()

    def check() -> None:
        if stop.is_set():
            raise Stopped

    def play(pair: Pair, numbers: list[int]) -> None:
        sides = idle.pop()
        try:
            check()
            with closing(contest.play(pair, [sides[label] for label in pair], numbers, folder, check)) as games:
                for game in games:
                    with recording:
                        folder.add(game)
                        contest.added(game, folder)
        except Stopped:
            pass
        except BaseException:
            stop.set()
            raise
        finally:
            idle.append(sides)

    with ExitStack() as stack, ExitStack() as opened:  # engines are closed first, which frees the threads that wait

        def open_all() -> dict[str, Any]:
            return {entrant.label: contest.open(entrant, opened) for entrant in entrants}

        idle = [open_all()]
        match = {"settings": contest.settings(), "players": {each.label: each.identity() for each in entrants}}
        folder = stack.enter_context(open_folder(opt.out, match | {"pairs": pairs}))
        contest.opened(folder)
        if folder.records:
            print(f"{folder.path} has {len(folder.records)} games already.", flush=True)
        jobs = _jobs({pair: min(idle[0][each].games_at_once for each in pair) for pair in pairs}, opt.games, folder)
        first = list(itertools.islice(jobs, _most_threads(entrants, opt)))
        threads = max(len(first), 1)
        idle += [open_all() for _ in range(threads - 1)]
        stack.enter_context(_cores_shared_by(threads))
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        opened.callback(stop.set)
        try:
            running = {pool.submit(play, *job) for job in first}
            while running:
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for each in finished:
                    each.result()
                if not stop.is_set():
                    running |= {pool.submit(play, *job) for job in itertools.islice(jobs, len(finished))}
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"interrupted; the same command with --out {folder.path} goes on") from None
    records = [each for each in folder.records if each["number"] <= opt.games]
    return summarize(labels, pairs, records, contest.first.game, folder.path)
