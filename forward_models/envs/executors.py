"""The three places where a pool's environments run: the caller, threads or processes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any

import cloudpickle

from forward_models.envs.single import Slot
from forward_models.processes import process_pool, stop_pool
from forward_models.protocol import ForwardModelError
from forward_models.seeds import derive_seed, seed_python_and_numpy

CLOSE_SECONDS = 5
WATCHED_BYTES = 16 * 2**20
Calls = dict[int, tuple[Any, ...]]  # the arguments for each slot that takes part


class WorkerDied(Exception):
    """Its argument is the numbers of the slots that the process held."""


class InCaller:
    def __init__(self, slots: dict[int, Slot], prepare: Callable[[], object]) -> None:
        self.slots, self.prepare = slots, prepare

    def call(self, method: str, calls: Calls) -> dict[int, Any]:
        self.prepare()
        return {number: getattr(self.slots[number], method)(*arguments) for number, arguments in calls.items()}

    def close(self) -> None:
        for slot in self.slots.values():
            slot.close()


def _share(calls: Calls, workers: int) -> list[Calls]:
    return [{number: calls[number] for number in calls if number % workers == worker} for worker in range(workers)]


class InThreads:
    """An environment stays with one thread, as simulators with thread-local state need."""

    def __init__(self, local: InCaller, threads: int) -> None:
        self._local = local
        self._threads = [ThreadPoolExecutor(1, "moyo-env") for _ in range(threads)]

    def call(self, method: str, calls: Calls) -> dict[int, Any]:
        shares = zip(self._threads, _share(calls, len(self._threads)), strict=True)
        futures = [thread.submit(self._local.call, method, share) for thread, share in shares if share]
        return {number: result for future in futures for number, result in future.result().items()}

    def close(self) -> None:
        for thread in self._threads:
            thread.shutdown()
        self._local.close()


_in_this_process: InCaller


def _start_process(make_slot: bytes, numbers: Sequence[int], seed: int) -> None:
    global _in_this_process
    seed_python_and_numpy(derive_seed(seed, numbers[0]))
    make = cloudpickle.loads(make_slot)
    _in_this_process = InCaller({number: make(number) for number in numbers}, lambda: None)


def _in_process(method: str, *arguments: Any) -> Any:
    return getattr(_in_this_process, method)(*arguments)


class InProcesses:
    def __init__(self, make_slot: Callable[[int], Slot], count: int, processes: int, seed: int) -> None:
        """`seed` is for the global generators of the processes."""
        try:
            self._recipe = cloudpickle.dumps(make_slot)
        except Exception as error:
            raise ForwardModelError(
                f"with --nprocess, forward_model_generator and its context must be picklable: {error}"
            ) from error
        self._numbers = [range(worker, count, processes) for worker in range(processes)]
        self._workers = [process_pool(1) for _ in range(processes)]
        self._started, self._seed = False, seed
        self._make_slot, self._latest = make_slot, b""

    def recipe_has_changed(self) -> bool:
        """Since the last call, at which the evaluation's environments had been made too."""
        before = self._latest
        if len(self._recipe) <= WATCHED_BYTES:
            with suppress(Exception):  # it has gained something that cannot be pickled
                self._latest = cloudpickle.dumps(self._make_slot)
        return before not in (b"", self._latest)

    def call(self, method: str, calls: Calls) -> dict[int, Any]:
        if not self._started:
            self._started = True
            self._run([(_start_process, self._recipe, numbers, self._seed) for numbers in self._numbers])
        answers = self._run([(_in_process, "call", method, share) for share in _share(calls, len(self._workers))])
        return {number: result for answer in answers for number, result in answer.items()}

    def _run(self, jobs: list[tuple[Any, ...]]) -> list[Any]:
        futures, answers = [], []
        try:
            for worker, job in enumerate(jobs):
                futures.append(self._workers[worker].submit(*job))
            for worker in range(len(jobs)):
                answers.append(futures[worker].result())
        except BrokenProcessPool:
            raise WorkerDied(self._numbers[worker]) from None
        return answers

    def close(self) -> None:
        living = [worker for worker in self._workers if worker._processes and not worker._broken]
        wait([worker.submit(_in_process, "close") for worker in living], CLOSE_SECONDS)
        for worker in self._workers:
            stop_pool(worker)
