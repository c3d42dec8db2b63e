"""A training stream that is fed by workers: threads, or the other ranks of a job."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import optree

from bundles.modules import copy_module
from forward_models.envs.orders import Order
from framework.asynchronous.rpc import Dismissed, RequestQueue, ask_rank_0, relay
from framework.asynchronous.worker import Worker
from framework.callbacks.state import State
from framework.callbacks.steering import TrainingEnvs
from framework.callbacks.table import Callbacks
from framework.comm.group import Group
from framework.comm.ranks import say
from framework.config import settle
from framework.config.experience import WorkerOptions
from framework.config.options import view
from framework.errors import RankFailed, UsageError
from framework.streams.replay import Replay
from framework.streams.stream import Batch, Stream

THREADS = 2  # without --num_workers
SAVE_SECONDS = 20  # for which a save waits for a worker; torchrun allows 30 in all
WAIT_SECONDS = 0.2  # then the loop looks for signals


def _leave_for_workers(order: Order) -> list[Any]:
    """Each gets it with its next weights, so there are no answers."""
    if order.kind == "get_attr":
        raise UsageError("state.envs.get_attr cannot wait for asynchronous workers: use it in onSample, which they run")
    return []


class AsyncStream(Stream):
    """Questions are answered in the loop's thread, between batches. So no weight moves during a test or a save."""

    questions: tuple[str, ...] = ("report", "experience_of", "fit_discount")  # the methods that a worker may call

    def __init__(self, state: State, callbacks: Callbacks, job: Group, worker_stream: type[Stream]) -> None:
        super().__init__(state, callbacks)
        self.job, self._worker_stream, self._opt = job, worker_stream, view(state.opt, WorkerOptions)
        self._tables: dict[int, Any] = {}  # of each worker process, as of its latest report
        self._statistics: dict[int, list[Any]] = {}
        self._requests = RequestQueue()
        self._workers = job.size - 1 or self._opt.num_workers or THREADS
        self._experience: dict[int, Any] = {}  # of a resumed run, until no worker is awaiting it
        self._awaiting = set(range(1, self._workers + 1))
        self._saved_bytes = 0
        self._unstarted: dict[int, Callable[..., None]] = {}
        self._reported: Batch = (None, 0)
        self._one_worker = threading.Lock()
        self.steering = state.training_envs = TrainingEnvs(_leave_for_workers)
        self._first_options, self._changed = self.state.opt.scalars(), set[str]()

    @abstractmethod
    def handle(self, stream: Stream, sample: dict[str, Any]) -> dict[str, Any]:
        """What a worker does with a sample, in its own thread or process. The result is reported."""

    def open(self, make: Callable[[], Any]) -> None:
        job = self.job
        if job.rank:
            self._own = self._hire(job.rank, job.size - 1, self.agent.bundle, make)
        elif job.size > 1:
            self._unstarted = {rank: partial(relay, job, rank) for rank in range(1, job.size)}
        else:
            for number in range(1, self._workers + 1):
                worker = self._hire(number, self._workers, copy_module(self.agent.bundle), make)
                self._unstarted[number] = partial(worker.run, self.handle)
        self.cleanup.callback(self._requests.dismiss)

    def _hire(self, number: int, workers: int, bundle: Any, make: Callable[[], Any]) -> Worker:
        worker = Worker(self.state, bundle, number, workers, self._worker_stream, self.callbacks)
        self.cleanup.push(worker.stream.cleanup)
        worker.stream.turn = self._one_worker
        worker.stream.open(make)
        return worker

    def share_tables(self) -> None:
        """On every rank: a resumed worker process gets back its tables."""
        self._tables = self.job.broadcast(self._tables)
        self._load_own_tables()

    def _load_own_tables(self) -> None:
        if self.job.rank in self._tables:
            self.callbacks.load_state_dict(deepcopy(self._tables[self.job.rank]))

    def work(self) -> None:
        """On a rank above 0: be a worker until the run ends."""
        self.callbacks.fire("onStart", self.state)
        self._load_own_tables()  # onStart has had its effect on a resumed run already
        self._own.state.out = self.state.out
        with suppress(Dismissed):
            self._own.run(self.handle, partial(ask_rank_0, self.job))

    def finish(self) -> None:
        """On rank 0: end the workers. A process must be heard to end, since the ranks have more to say after it."""
        self._start()
        if self.job.size == 1:
            self._requests.dismiss()
        elif stuck := self._requests.dismiss(self._opt.worker_timeout):
            raise RankFailed(f"the run is complete and saved, but worker {stuck[0]} has not stopped")

    def _start(self) -> None:
        while self._unstarted:  # late, when a resumed run has its weights
            self._requests.start(*self._unstarted.popitem())

    def listen(self) -> Batch:
        """Answer one question. If it was a report, return what that held."""
        self._start()
        self._requests.serve(self._answer, WAIT_SECONDS, self._opt.worker_timeout)
        reported, self._reported = self._reported, (None, 0)
        return reported

    def _answer(self, name: str, *arguments: Any) -> Any:
        if name not in self.questions:
            raise RankFailed(f"a worker asked for {name!r}: do all ranks run the same version and algorithm?")
        return getattr(self, name)(*arguments)

    def report(
        self, sample: Any, count: int, metrics: Any, stop: bool, signal: int, tables: Any, statistics: Any, obeyed: int
    ) -> dict[str, Any]:
        state, options = self.state, self.state.opt.scalars()
        self._reported = (sample, count)
        state.meters["train"].absorb(metrics)
        state.stopped |= stop
        state.signal = state.signal or signal
        self._tables, self._statistics = self._tables | tables, self._statistics | statistics
        self._changed |= {name for name, value in options.items() if value != self._first_options.get(name)}
        return {
            "bundle": snapshot(self.agent.bundle),
            "counts": {name: value for name, value in self.agent.learner.saved.items() if isinstance(value, int)},
            "options": {name: options[name] for name in self._changed & options.keys()},
            "env_statistics": self.agent.actor.env_statistics,
            "orders": list(map(list, self.steering.orders[obeyed:])),
            "epoch": state.epoch,
            "step": state.step,
            "progress": state.progress,
        }

    def statistics(self) -> list[Any]:
        return [part for parts in self._statistics.values() for part in parts]

    def fit_discount(self, time_limit: int) -> bool:
        settle.fit_discount(self.state.opt, time_limit)
        return True

    def experience_of(self, worker: int) -> list[dict[str, Any]]:
        saved, self._awaiting = self._experience, self._awaiting - {worker}
        if not self._awaiting:
            self._experience = {}
        if any(each["workers"] != self._workers for each in saved.values()):
            return [saved[number] for number in sorted(saved)]
        return [saved[worker]] if worker in saved else []

    @property
    def saved_bytes(self) -> int:
        return self._saved_bytes

    def state_dict(self) -> dict[str, Any]:
        saved = {"tables": self._tables, "steering": self.steering.state_dict()}
        if not issubclass(self._worker_stream, Replay):
            return saved
        experience = self._experience or self._requests.collect(SAVE_SECONDS)
        if not self._unstarted and not self._experience and len(experience) < self._workers:
            say("A worker did not answer in time, so this save lacks its replay buffer.")
        self._saved_bytes = sum(getattr(leaf, "nbytes", 0) for leaf in optree.tree_leaves(experience))
        return saved | {"experience": experience}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._tables, self._experience = saved.get("tables", {}), saved.get("experience", {})
        self.steering.load_state_dict(saved.get("steering"))
        before = next((each["workers"] for each in self._experience.values()), self._workers)
        wanted = self.state.opt.num_forward_models or 1
        if len({-(-wanted // workers) * workers for workers in (before, self._workers)}) > 1:
            raise UsageError(
                f"the replay buffers of {before} workers cannot be divided among {self._workers}: "
                f"resume with a number that divides the {wanted} environments, or with {before}"
            )


def snapshot(module: Any) -> dict[str, Any]:
    """A copy: the worker reads it while the loop goes on."""
    return {name: value.clone() if hasattr(value, "clone") else value for name, value in module.state_dict().items()}
