"""The one training loop."""

import time
from contextlib import ExitStack, closing
from typing import Any

import torch

from framework import checkpoints
from framework.agent import EXPORTED, Agent
from framework.callbacks import Callbacks
from framework.devices import keep_freed_memory
from framework.errors import Diverged, Interrupted, UsageError
from framework.interrupts import Interrupts
from framework.metrics import Meter
from framework.options import Options
from framework.recorders.best import Best
from framework.recorders.console import Console, epoch_line, intermediate_line
from framework.recorders.curves import Curves
from framework.recorders.folder import LAST, existing_run, named_folder, open_run, write_options
from framework.recorders.snapshots import Snapshots
from framework.sampling.stream import Stream
from framework.schedule import Schedule
from framework.state import State

FINITE_CHECK_EVERY = 100  # updates; each check waits for the device


class Engine:
    """Owns the streams and recorders of one run. Whatever it opens, `cleanup` closes."""

    def __init__(self, agent: Agent, tables: Any, opt: Options, cleanup: ExitStack) -> None:
        agent.adopt(opt)
        self.agent, self.opt, self.cleanup = agent, opt, cleanup
        self.state = State(agent, opt)
        self.callbacks = Callbacks(tables)
        self.fire = self.callbacks.fire
        self.interrupts = Interrupts(from_shell=bool(opt.command_line))
        cleanup.callback(agent.bundle.train, agent.training)
        keep_freed_memory()

    def train(self) -> None:
        state, opt = self.state, self.opt
        train, test, best = self._set_up()
        self.fire("onStart", state)
        while state.in_epoch or not self._finished(best):
            if not state.in_epoch:
                state.begin_epoch()
                self.fire("onStartEpoch", state)
            self._train_pass(train)
            if state.stopped or state.progress >= 1 or state.epoch % opt.test_every == 0:
                self._judge(test, best)
            state.in_epoch = False
            self.fire("tune_lr", state)
            self.fire("print", epoch_line(state), state)
            self.fire("onAdditionalTest", state)
            self.fire("onEndEpoch", state)
            self._between_batches()
        if state.epoch and not state.tested:  # stopped by one of the epoch's last callbacks
            self._judge(test, best)
            self.snapshots.save()
        self.snapshots.catch_up()
        self.fire("onEnd", state)

    def _finished(self, best: Best) -> bool:
        state, opt = self.state, self.opt
        at_minlr = opt.minlr and max(self.agent.get_lr().values()) <= opt.minlr
        return state.stopped or (state.tested and (state.progress >= 1 or at_minlr or best.reached(state)))

    def _judge(self, test: Stream, best: Best) -> None:
        with self.snapshots.testing():
            self._test_pass(test)
        try:
            best.consider(self.state)
        except UsageError:  # such as a misspelt --loss, which need not cost the epoch
            self.snapshots.save()
            raise

    def _train_pass(self, stream: Stream) -> None:
        state, opt = self.state, self.opt
        self.agent.bundle.train()
        for sample, count in stream.batches():
            if sample is not None:  # None while a replay memory fills
                state.sample = self.callbacks.postprocess(sample)
                self.fire("onSample", state)
                state.meters["train"].add(self.agent.optimize(state.sample))
                state.t, state.step = state.t + 1, state.step + 1
            state.samples += count
            if sample is not None:
                if state.step % FINITE_CHECK_EVERY == 0:
                    self.agent.check_finite()
                self.fire("onUpdate", state)
                if opt.intermediate_step and state.t % opt.intermediate_step == 0:
                    self.fire("print_intermediate", intermediate_line(state), state)
            self._between_batches()
        self.agent.check_finite(weights=True)

    def _test_pass(self, stream: Stream) -> None:
        state = self.state
        state.signature, state.t, state.meters["test"] = "test", 0, Meter()
        self.agent.bundle.eval()
        with torch.no_grad():
            for sample, count in stream.batches():
                assert sample is not None
                state.sample = self.callbacks.postprocess(sample)
                self.fire("onSample", state)
                state.meters["test"].add(stream.measure(state.sample), count)
                state.t += 1
                self.fire("onForward", state)
                self._between_batches()
        self.agent.bundle.train()
        state.tested = True

    def test(self) -> None:
        """One test pass, which writes nothing to a run folder."""
        stream = self._open(self.agent.rule.test_stream, "test")
        self._add_console(stream)
        self.fire("onStart", self.state)
        self._test_pass(stream)
        self.fire("print", epoch_line(self.state), self.state)
        self.fire("onAdditionalTest", self.state)
        self.fire("onEnd", self.state)

    def _set_up(self) -> tuple[Stream, Stream, Best]:
        """Everything that can be refused comes before the run folder is made."""
        state, opt, callbacks = self.state, self.opt, self.callbacks
        self.agent.check()
        train, test = self._open(self.agent.rule.train_stream, "train"), self._open(self.agent.rule.test_stream, "test")
        best = Best(state, callbacks, test)
        schedule = Schedule()
        schedule.undo(self.agent)
        parts = {"state": state, "agent": self.agent, "test": test, "stream": train}
        self.snapshots = Snapshots(state, {**parts, "tables": callbacks, "schedule": schedule})
        if "tune_lr" not in callbacks:
            callbacks.add({"onUpdate": schedule.onUpdate, "tune_lr": schedule.tune_lr})
        if opt.init_from and not (opt.resume and (named_folder(opt.out) / LAST).exists()):
            copied = self.agent.load(opt.init_from)
            fresh = [key for key in self.agent.bundle.trainable if key not in copied]
            print(f"copied from {opt.init_from}: {', '.join(copied)}; fresh: {', '.join(fresh) or 'none'}")
        state.out, options = self.cleanup.enter_context(open_run(opt)), opt.portable()
        state.began = time.monotonic()
        if opt.resume:
            resumed = self.snapshots.resume(state.out)
            print(
                f"Resuming {state.out} after {state.step:,} updates." if resumed else f"Starting {state.out}.",
                flush=True,
            )
        write_options(state.out, options)
        self._add_console(test)
        callbacks.add(Curves(state))
        callbacks.add(self.snapshots)
        self.cleanup.enter_context(self.interrupts)
        return train, test, best

    def _open(self, kind: type[Stream], partition: str) -> Stream:
        stream = kind(self.state, self.callbacks)
        self.cleanup.callback(stream.close)
        stream.open(self.callbacks.generator(partition))
        return stream

    def _add_console(self, test: Stream) -> None:
        self.callbacks.add(self.cleanup.enter_context(closing(Console(self.opt.progress, test.length))))
        for name in ("print", "print_intermediate"):
            if name not in self.callbacks:
                self.callbacks.add({name: Console.write})

    def _between_batches(self) -> None:
        if self.state.out is None:  # only testing
            return
        if self.interrupts.received:
            self.snapshots.save()
            message = f"interrupted and saved. To continue:\n{self.opt.how_to_resume(self.state.out)}"
            raise Interrupted(self.interrupts.received, message)
        self.snapshots.save_if_due()


def run_rl(agent: Agent, callbacks: Any, opt: Options | None = None) -> State:
    """Train `agent` under a callback table, or a list of them, and return the final state."""
    opt = agent.opt if opt is None else opt
    if opt.skip_training:
        agent.restore(checkpoints.load(existing_run(opt.out), *EXPORTED))
        return evaluate(agent, callbacks, opt)
    with ExitStack() as cleanup:
        engine = Engine(agent, callbacks, opt, cleanup)
        try:
            engine.train()
        except Diverged as error:
            raise Diverged(f"{error} by update {engine.state.step}; no checkpoint holds it. Lower --alpha?") from None
    return engine.state


def evaluate(agent: Agent, callbacks: Any, opt: Options) -> State:
    with ExitStack() as cleanup:
        engine = Engine(agent, callbacks, opt, cleanup)
        engine.test()
    return engine.state
