"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import optree
import torch

from bundles.scaling import NO_READING
from framework.agent import EXPORTED, Agent
from framework.asynchronous.stream import AsyncStream
from framework.callbacks.best_checkpoint import BestCheckpointer
from framework.callbacks.console import Console, epoch_line, intermediate_line
from framework.callbacks.schedule import step_on_plateau
from framework.callbacks.state import State
from framework.comm.ranks import say, silenced
from framework.config.options import Options, view
from framework.config.run import EpochOptions, RunOptions
from framework.engine import lockstep, seeds, selection
from framework.engine.assembly import Run
from framework.engine.signals import how_to_resume
from framework.errors import OUT_OF_MEMORY, Diverged, Interrupted, UsageError, is_out_of_memory
from framework.io import checkpoints
from framework.io.run_folder import existing_run
from framework.learning.metrics import Meter
from framework.learning.portions import Portion
from framework.streams.stream import Stream

FINITE_CHECK_EVERY = 100  # updates; each check waits for the device


class Engine:
    def __init__(self, run: Run) -> None:
        self.run, self.state, self.agent, self.fire = run, run.state, run.agent, run.callbacks.fire
        self.opt, self.learner = view(run.opt, EpochOptions), run.agent.learner
        self._averaged = run.agent.optimizers.tested_weights

    def train(self) -> None:
        state, opt = self.state, self.opt
        train, test, best, last = self.run.train, self.run.test, self.run.best, self.run.last
        with last.starting(), state.training_envs.starting() if state.training_envs else nullcontext():
            self.fire("onStart", state)
        self._agree()
        if self.run.opt.init_from and not state.epoch and state.best is None and best.has_tests:
            self._test_start(test, best)
        while state.in_epoch or not self._finished(best):
            if not state.in_epoch:
                state.begin_epoch()
                self.fire("onStartEpoch", state)
                self._agree()
            self._train_pass(train)
            if state.stopped or state.progress >= 1 or state.epoch % opt.test_every == 0:
                self._test_and_keep_best(test, best)
            state.in_epoch = False
            with self._logged_anyway():
                self.fire("tune_lr", state)
                self._print("print", epoch_line)
                with self._averaged():
                    self.fire("onAdditionalTest", state)
                self.fire("onEndEpoch", state)
            self._agree()
        if state.epoch and not state.tested:  # stopped by one of the epoch's last callbacks
            self._test_and_keep_best(test, best)
            last.save()
        last.catch_up()
        if self._out_of_patience() and state.progress < 1:
            say(f"Stopped after {state.passes_without_best} evaluations without improvement.")
        best.require_one(state)
        self._require_a_step()
        with self._averaged():
            selection.settle(state, best, test, self._agree)

    def _require_a_step(self) -> None:
        state, batches = self.state, self.agent.optimizers.opt.accumulate
        if self.agent.rule.stream == "records" and 0 < state.step < batches and not state.stopped:
            raise UsageError(
                f"the run has ended after {state.step} batches, before the first step of --accumulate {batches}: "
                "lower that, or give a larger budget"
            )

    @contextmanager
    def _logged_anyway(self) -> Iterator[None]:
        """A callback that raises once the epoch is measured, as Optuna's pruning does, must not cost its metrics."""
        try:
            yield
        except BaseException:
            if self.run.logger:
                with suppress(UsageError):  # such as a full disk, which would hide the first cause
                    self.run.logger.onEndEpoch(self.state)
            raise

    def _finished(self, best: BestCheckpointer) -> bool:
        state, minlr = self.state, self.agent.optimizers.opt.minlr
        at_minlr = minlr and max(self.agent.get_lr().values()) <= minlr
        spent = state.progress >= 1 or at_minlr or self._out_of_patience()
        return state.stopped or (state.tested and (spent or best.reached(state)))

    def _out_of_patience(self) -> bool:
        return self.state.passes_without_best >= (self.opt.patience or math.inf)

    def _test_start(self, test: Stream, best: BestCheckpointer) -> None:
        """The weights of --init_from are the first to beat."""
        state = self.state
        with self.run.last.testing():
            self._test_pass(test)
        if not state.rank:
            Console.write(f"starting weights | {epoch_line(state)}", state)
        if best.name in (None, *state.test_errs):
            best.consider(state)
        state.signature, state.tested, state.model_saved = "train", False, False

    def _test_and_keep_best(self, test: Stream, best: BestCheckpointer) -> None:
        with self.state.times.testing(), self.run.last.testing(), self._averaged():
            self._test_pass(test)
        try:
            with self._logged_anyway(), self.state.times.testing():
                best.consider(self.state)
        except UsageError:  # such as a misspelt --loss, which need not cost the epoch
            self.run.last.save()
            raise
        step_on_plateau(self.agent, best, self.state)

    def _train_pass(self, stream: Stream) -> None:
        self.agent.bundle.train()
        self.agent.optimizers.require_same_layers()
        with self._predictions("train"):
            self._batches(stream)
        self.agent.optimizers.require_same_layers()
        self.learner.check_finite(weights=True)
        stream.end_pass()
        lockstep.pool_metrics(self.state)

    @contextmanager
    def _predictions(self, signature: str) -> Iterator[None]:
        """Gather them for the bundle's metrics, which are computed when the pass is whole."""
        metrics = self.run.pass_metrics.get(signature)
        self.learner.on_predictions = metrics.add if metrics else None
        try:
            yield
        finally:
            self.learner.on_predictions, self.state.portion = None, Portion()
        if metrics:
            self.state.meters[signature].add(metrics.finish())

    def _batches(self, stream: Stream) -> None:
        state, opt, on_update = self.state, self.opt, self.run.callbacks.hooks["onUpdate"]
        for sample, count in state.times.training(stream):
            if sample is not None:  # None while a replay buffer fills
                stream.present(sample)
                if not stream.optimized_elsewhere:
                    stream.after_update(self.agent.optimize(state.sample))
                state.t, state.step = state.t + 1, state.step + 1
            state.samples += count
            if sample is not None:
                if state.step % FINITE_CHECK_EVERY == 0:
                    self.learner.check_finite()
                for callback in on_update:
                    callback(state)
                if opt.intermediate_step and state.t % opt.intermediate_step == 0:
                    self._print("print_intermediate", intermediate_line)
            self._agree()

    def _test_pass(self, stream: Stream) -> None:
        state = self.state
        state.signature, state.t, state.meters["test"] = "test", 0, Meter()
        self.agent.bundle.eval()
        with torch.no_grad(), self._predictions("test"):
            for sample, _ in stream:
                assert sample is not None
                stream.present(sample)
                if self.agent.rule.tests_on_records:
                    stream.after_update(self.agent.optimize(state.sample))
                state.t += 1
                self.fire("onForward", state)
                self._agree(testing=True)
            while self._agree():  # ranks may have different numbers of batches
                pass
        lockstep.pool_metrics(state)
        stream.end_test()
        self.agent.bundle.train()
        state.tested, state.test_note = True, stream.note

    def test(self) -> None:
        """One test pass, which writes nothing to a run folder."""
        self.fire("onStart", self.state)
        with self._averaged():
            self._test_pass(self.run.test)
        self._print("print", epoch_line)
        self.fire("onAdditionalTest", self.state)
        self.fire("onEnd", self.state)

    def _print(self, callback: str, line: Callable[[State], str]) -> None:
        lockstep.pool_metrics(self.state)
        if not self.state.rank:
            self.fire(callback, line(self.state), self.state)

    def _agree(self, testing: bool = False) -> bool:
        """Between batches: act on signals and save when due, on all ranks at once. Whether any is still testing."""
        state, run = self.state, self.run
        if state.out is None:  # only testing
            return False
        signal, save_due = state.signal, run.last.due()
        if self.learner.group.size > 1:
            signal, save_due, testing = lockstep.agree(state, signal, save_due, testing)
        if signal or save_due:
            run.last.save()
        if signal:
            raise Interrupted(signal, f"interrupted and saved. To continue:\n{how_to_resume(run.opt, state.out)}")
        return testing


def run_rl(agent: Agent, callbacks: Any, opt: Options | None = None) -> State:
    """Train `agent`, and return the final state. This is the training loop, for supervised learning too.

    `callbacks` is a dict or an object whose entries are your callbacks, or a list of those. One of them must be
    `forward_model_generator(context, partition)`, which returns the environment, the game or the data set for the
    partition "train" or "test". `opt` holds the options, and is the agent's by default.
    """
    opt = agent.opt if opt is None else opt
    if view(opt, RunOptions).seeds:
        with silenced(view(opt, RunOptions).quiet):
            return seeds.run(agent, opt)
    if opt.skip_training:
        agent.restore(checkpoints.load(existing_run(opt.out), *EXPORTED))
        return evaluate(agent, callbacks, opt)
    with ExitStack() as cleanup:
        run = Run(agent, callbacks, opt, cleanup)
        run.open_for_training()
        try:
            if isinstance(run.train, AsyncStream) and run.is_worker:
                run.train.work()
            else:
                Engine(run).train()
        except Diverged as error:
            advice = f"no checkpoint holds the diverged weights. {_remedy(run.state)}"
            raise Diverged(f"{error} by update {run.state.step}; {advice}") from None
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                error.add_note(OUT_OF_MEMORY)
            raise
        run.finish()
    return run.state


def _remedy(state: State) -> str:
    for leaf in optree.tree_leaves([state.sample.get("s"), state.sample.get("s_next")]):
        if torch.is_tensor(leaf) and leaf.is_floating_point() and not (leaf.abs() < NO_READING).all():
            return f"The batch has an observation of {leaf.abs().max():g}: clip it, or give --normalize_obs"
    if state.agent.optim and state.agent.rule.tests_on_records:
        return "Try a lower learning rate (--alpha). If a batch may have no labels, give agent.update their weight="
    return "Try a lower learning rate (--alpha), or look for huge observations"


def evaluate(agent: Agent, callbacks: Any, opt: Options) -> State:
    with ExitStack() as cleanup:
        run = Run(agent, callbacks, opt, cleanup)
        run.open_for_testing()
        Engine(run).test()
    return run.state
