"""The processes of a sweep, each of which trains one run."""

import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from framework.comm import siblings
from framework.comm.launch import Command
from framework.errors import UsageError

POLL_SECONDS, SAVING_SECONDS = 0.1, 30


class Job(NamedTuple):
    """What is swept."""

    script: str | None
    flags: list[str]

    def command(self, *more: str) -> list[str]:
        program = ["-m", "framework", "train"] if self.script is None else [self.script]
        return [sys.executable, *program, *self.flags, *more]

    def config(self, *more: str) -> tuple[str, dict[str, Any]]:
        """As --print_config gives it, and read."""
        done = subprocess.run(
            self.command(*more, "--print_config"),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=siblings.environment({}),
            stdin=subprocess.DEVNULL,
        )
        if done.returncode:
            raise UsageError(last_line(done.stderr))
        try:
            if "optim" in (values := tomllib.loads(done.stdout)):
                return done.stdout, values
        except tomllib.TOMLDecodeError:
            pass
        raise UsageError("the job must print nothing before its settings, and a --script must call parse_options()")


def last_line(text: str) -> str:
    return (text.strip().splitlines() or ["it ended without a message"])[-1].removeprefix("moyo: error: ")


class Running:
    def __init__(self, job: Job, flags: Sequence[str], folder: Path, place: dict[str, str]) -> None:
        self.folder, self.place, self.log = folder, place, folder.with_name(f"{folder.name}.log")
        folder.parent.mkdir(parents=True, exist_ok=True)
        command = Command(job.command(*flags, f"--out={folder}", "--resume"), None)
        with self.log.open("ab") as output:
            self.process = siblings.start(command, place, output)

    @property
    def reason(self) -> str:
        """Why it has failed."""
        return f"{last_line(self.log.read_text(encoding='utf-8', errors='replace'))} (see {self.log})"


class Runs:
    def __init__(self, job: Job, places: list[dict[str, str]]) -> None:
        self._job, self.free = job, list(places)
        self.running: list[Running] = []

    def start(self, flags: Sequence[str], folder: Path) -> Running:
        self.running.append(Running(self._job, flags, folder, self.free.pop()))
        return self.running[-1]

    def ended(self) -> list[Running]:
        """After a short wait."""
        time.sleep(POLL_SECONDS)
        ended = [run for run in self.running if run.process.poll() is not None]
        for run in ended:
            self.running.remove(run)
            self.free.append(run.place)
        return ended

    @contextmanager
    def closing(self) -> Iterator["Runs"]:
        """Those that are still running may save first."""
        try:
            yield self
        finally:
            try:
                for run in self.running:
                    siblings.ask_to_stop(run.process)
                deadline = time.monotonic() + SAVING_SECONDS
                while self.running and time.monotonic() < deadline:
                    self.ended()
            finally:
                for run in self.running:
                    run.process.kill()
                    run.process.wait()
