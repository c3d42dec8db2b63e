"""How workers reach the loop: each asks, and waits for the answer. So the queue holds at most one message a worker."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from framework.comm.group import Group
from framework.errors import RankFailed

JOIN_SECONDS = 10  # a worker that is stuck in the user's code must not hang the exit
HAND_OVER = "hand over"  # in place of an answer: the worker is to send its experience, and then gets the answer
Ask = Callable[..., Any]  # (the name of a method of the stream, its arguments) to its answer, which is never None


class Dismissed(BaseException):
    """The run has ended. It is no Exception, so that it passes through the user's update rule."""


class RequestQueue:
    """The loop's end. Each worker has a thread here, in which it runs or which relays for its process."""

    def __init__(self) -> None:
        self._questions: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self._answers: dict[int, queue.SimpleQueue[Any]] = {}
        self._working_since: dict[int, float | None] = {}
        self._threads: dict[int, threading.Thread] = {}

    def start(self, number: int, work: Callable[[Ask], object]) -> None:
        def run() -> None:
            try:
                with suppress(Dismissed):
                    work(partial(self._ask, number))
            except BaseException as error:
                error.add_note(f"in worker {number}")
                self._questions.put((number, error))

        self._answers[number], self._working_since[number] = queue.SimpleQueue(), time.monotonic()
        self._threads[number] = threading.Thread(target=run, name=f"moyo-worker-{number}", daemon=True)
        self._threads[number].start()

    def _ask(self, number: int, *question: Any) -> Any:
        self._working_since[number] = None
        self._questions.put((number, question))
        return _unless_dismissed(self._answers[number].get())

    def serve(self, answer: Callable[..., Any], wait: float, timeout: float) -> None:
        """Answer one question, if it comes within `wait` seconds. A worker's error is raised here."""
        for number, since in self._working_since.items():
            if since is not None and time.monotonic() - since > timeout:
                del self._threads[number]  # there is no use in waiting for it
                raise RankFailed(f"worker {number} has been silent for {timeout:g} s, which is --worker_timeout")
        try:
            number, question = self._questions.get(timeout=wait)
        except queue.Empty:
            return
        if isinstance(question, BaseException):
            raise question
        result = answer(*question)
        self._working_since[number] = time.monotonic()
        self._answers[number].put(result)

    def collect(self, seconds: float) -> dict[int, Any]:
        """The experience of each worker that asks a question within `seconds`. All then wait for their answers."""
        held: dict[int, Any] = {}
        found: dict[int, Any] = {}
        deadline = time.monotonic() + seconds
        while len(found) < len(self._threads):
            # One that has been told to hand over is not stuck, and must be heard out.
            try:
                wait = None if held.keys() - found.keys() else max(deadline - time.monotonic(), 0)
                number, question = self._questions.get(timeout=wait)
            except queue.Empty:
                break
            if isinstance(question, BaseException):
                held[number], found[number] = question, None
            elif number in held:
                found[number] = question[1]
            else:
                held[number] = question
                self._answers[number].put(HAND_OVER)
        for pair in held.items():
            self._questions.put(pair)
        return {number: each for number, each in found.items() if each is not None}

    def dismiss(self, seconds: float = JOIN_SECONDS) -> list[int]:
        """End the workers, and return those that are still at work after so long."""
        for answers in self._answers.values():
            answers.put(None)
        deadline, threads, self._threads = time.monotonic() + seconds, self._threads, {}
        for thread in threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        return [number for number, thread in threads.items() if thread.is_alive()]


def _unless_dismissed(answer: Any) -> Any:
    if answer is None:
        raise Dismissed
    return answer


def relay(group: Group, rank: int, ask: Ask) -> None:
    """On rank 0, stand in for a worker process."""
    try:
        while True:
            group.send(ask(*group.receive(rank)), rank)
    except Dismissed:
        group.send(None, rank)


def ask_rank_0(group: Group, *question: Any) -> Any:
    group.send(question, 0)
    return _unless_dismissed(group.receive(0))
