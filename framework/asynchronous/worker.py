"""A worker of an asynchronous run: forward models, a stream and a copy of the agent, all its own."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bundles import Bundle
from bundles.scaling import Moments
from forward_models.envs.orders import Order
from forward_models.seeds import derive_seed
from framework.agent import Agent
from framework.asynchronous.rpc import HAND_OVER, Ask
from framework.callbacks.state import State
from framework.callbacks.table import Callbacks
from framework.capture.hooks import outside
from framework.config import settle
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.learning.learner import Learner, Statistic
from framework.learning.metrics import Meter
from framework.streams.environments import ContinuingStream
from framework.streams.stream import Stream

REPORT_STEPS = 64  # of the environments, between reports while there is nothing to learn from


class RemoteLearner(Learner):
    """Whatever would change the models goes to the server, which answers with their new state."""

    ask: Ask
    steps_alone = False

    @torch.no_grad()
    def step(self, keys: list[str], parameters: list[nn.Parameter], loss: Tensor) -> None:
        gradients = [None if p.grad is None else p.grad.to_dense() for p in parameters]
        if all(gradient is None for gradient in gradients):
            raise UsageError("the loss does not depend on this learner's models: reach them through agent.bundle")
        weights = self.ask("update", keys, loss.detach(), gradients, self.optimizers.buffers(keys))
        for parameter, weight in zip(parameters, weights, strict=True):
            parameter.copy_(weight)
            parameter.grad = None

    def observe(self, statistic: Statistic, parts: list[Moments]) -> None:
        inputs, rewards = self.ask("observe", statistic, parts)
        self.bundle.scaling.load_state_dict(inputs)
        self.bundle.reward_scaling.load_state_dict(rewards)

    def count(self, name: str) -> int:
        self.saved[name] = self.ask("count", name)
        return self.saved[name]

    def sync_target(self, tau: float) -> None:
        outside(lambda share: self.ask("sync_target", float(share)), tau)


class WorkerState(State):
    """`samples` and `step` are the worker's own; `progress` is the run's."""

    run_progress = 0.0
    version = 0  # the run's updates when these weights were sent
    first_version = 0

    @property
    def seed(self) -> int:
        """A resumed run plays new episodes."""
        return derive_seed(self.opt.seed, 3, self.first_version)

    @property
    def place(self) -> int:
        return self.rank - 1

    @property
    def progress(self) -> float:
        return self.run_progress


class Worker:
    """`handle(stream, sample)` does the worker's job on each sample, and returns what to report of it."""

    def __init__(
        self, run: State, bundle: Bundle, number: int, workers: int, kind: type[Stream], callbacks: Callbacks
    ) -> None:
        opt = settle.for_worker(run.opt, workers)
        self.agent, self._own_process = Agent(bundle, opt, run.agent.optim), bundle is run.agent.bundle
        self.agent.policy = deepcopy(run.agent.policy, {id(run.agent.actor): self.agent.actor})
        self._learner, self._run = RemoteLearner(bundle, self.agent.optimizers, {}), run
        self.agent.use_learner(self._learner)
        self.state = WorkerState(self.agent, opt, rank=number, peers=workers)
        self.agent.add_to_loss(callbacks.hooks["extra_loss"])
        self._obeyed = 0  # of the run's orders to its environments
        self.stream, self._normalizes = kind(self.state, callbacks), True

    def run(self, handle: Callable[[Stream, dict[str, Any]], Any], ask: Ask) -> None:
        """Until it is dismissed."""
        state, unreported = self.state, 0
        self._learner.ask = partial(self._ask, ask)
        self.agent.bundle.train()
        self._report(None, 0)
        state.first_version = state.version
        if saved := self._learner.ask("experience_of", state.rank):
            self._resume(saved)
        while True:
            state.epoch_first_sample = state.samples
            for sample, count in self.stream:
                result = None if sample is None else handle(self.stream, sample)
                state.samples, state.step = state.samples + count, state.step + (sample is not None)
                unreported += count
                if sample is not None or unreported >= REPORT_STEPS:
                    self._report(result, unreported)
                    unreported = 0

    def _resume(self, saved: list[dict[str, Any]]) -> None:
        """From its own experience or, with another number of workers, from that of all."""
        if saved[0]["workers"] == self.state.peers:
            self.stream.load_state_dict(saved[0]["stream"])
        else:
            self.stream.load_shares([each["stream"] for each in saved])
        self._learner.saved.update(to_device(deepcopy(saved[0]["rule"]), self.agent.device))
        self.state.samples = saved[0]["samples"]

    def _ask(self, ask: Ask, *question: Any) -> Any:
        answer = ask(*question)
        while isinstance(answer, str) and answer == HAND_OVER:
            own = {name: value for name, value in self._learner.saved.items() if not isinstance(value, int)}
            place = {"samples": self.state.samples, "workers": self.state.peers}
            answer = ask(HAND_OVER, {"stream": self.stream.experience(), "rule": own, **place})
        return answer

    def _report(self, sample: Any, count: int) -> None:
        state = self.state
        metrics, stop = state.meters["train"].state_dict(), state.stopped
        state.meters["train"], state.stopped = Meter(), False
        tables = {state.rank: self.stream.callbacks.state_dict()} if self._own_process else {}
        statistics = {state.rank: self.stream.statistics()} if self._normalizes else {}
        self._normalizes = not count or any(statistics.values())  # asking costs time
        if isinstance(self.stream, ContinuingStream) and self.stream.horizon.limit:
            self._learner.ask("fit_discount", self.stream.horizon.limit)
            self.stream.horizon.limit = None
        told = sample, count, metrics, stop, self._run.signal, tables, statistics, self._obeyed
        news = self._learner.ask("report", *told)
        for order in news["orders"]:
            state.envs.give(Order(*order))
        self._obeyed += len(news["orders"])
        self.agent.actor.env_statistics = news["env_statistics"]
        self.agent.bundle.load_state_dict(news["bundle"])
        self._learner.saved.update(news["counts"])
        settle.follow_callbacks(state.opt, news["options"])
        state.epoch, state.version, state.run_progress = news["epoch"], news["step"], news["progress"]
