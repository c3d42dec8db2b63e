"""Puts one run together: its ranks, streams, folder and built-in tables."""

import pkgutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from bundles.modules import has_lazy
from forward_models.data.episodes import HeldOut
from framework.agent import Agent
from framework.asynchronous.actors import ActorRollouts
from framework.asynchronous.parameter_server import ParameterServer
from framework.asynchronous.stream import AsyncStream
from framework.callbacks.best_checkpoint import BestCheckpointer
from framework.callbacks.console import Console
from framework.callbacks.health import Health
from framework.callbacks.last_checkpoint import LastCheckpointer, Part
from framework.callbacks.logger import MetricsLogger, keep_line
from framework.callbacks.schedule import CriticWarmup, Schedule, check_plateau
from framework.callbacks.state import State
from framework.callbacks.table import Callbacks
from framework.comm import restarts, siblings
from framework.comm.ranks import own_rank, say, silenced
from framework.comm.rendezvous import JOB
from framework.config import settle
from framework.config.defaults import Data
from framework.config.experience import EnvOptions, WorkerOptions
from framework.config.flags import Trait
from framework.config.options import Options, names_with, origin_of, view
from framework.config.rules import CriticOptions
from framework.config.run import RunOptions
from framework.config.stored import stored
from framework.engine import compiling, lockstep
from framework.engine.opening import opening_lines, starting_line
from framework.engine.signals import Interrupts
from framework.errors import UsageError, require_extra
from framework.io import clock, trackers
from framework.io.run_folder import LAST, logged_epochs, named_folder, open_run, write_options
from framework.io.terminal import shows_progress
from framework.learning.all_reduce import AllReduceLearner
from framework.learning.pass_metrics import PassMetrics
from framework.streams.environments import as_simulator, facts_of
from framework.streams.episodes import NoEpisodes, TestEpisodes
from framework.streams.estimates import EstimatedReturns
from framework.streams.loaders import NoTests, TestLoader, TrainLoader, is_torch_data
from framework.streams.named_envs import NamedEnvs
from framework.streams.records import TestRecords, TrainRecords
from framework.streams.replay import Replay
from framework.streams.rollouts import Rollouts, WholeEpisodes
from framework.streams.stream import Stream, no_exit

# By `Rule.stream`.
STREAMS: dict[str, Any] = {"records": TrainRecords, "replay": Replay, "episodes": WholeEpisodes}
STREAMS |= {"rollouts": Rollouts, "actors": Rollouts}  # each actor gathers its own
# These are named as text, since their kernels bring in numba, which is slow to import.
IN_A_GAME = {
    "rollouts": "framework.streams.policy_play:PolicyPlay",
    "self_play": "framework.streams.self_play:SelfPlay",
}
IN_A_GAME |= {"episodes": "framework.streams.policy_play:PolicyEpisodes"}
TEST_GAMES = "framework.streams.rating:RatedGames"


def _stream(kind: type[Stream] | str) -> type[Stream]:
    return pkgutil.resolve_name(kind) if isinstance(kind, str) else kind


class Run:
    """Whatever it opens, `cleanup` closes."""

    def __init__(self, agent: Agent, tables: Any, opt: Options, cleanup: ExitStack) -> None:
        agent.adopt(opt)
        self.agent, self.opt, self._cleanup = agent, opt, cleanup
        self.state = State(agent, opt)
        self.callbacks = Callbacks(tables, agent.device)
        self._workers, self._plays_a_game = view(opt, WorkerOptions), origin_of(opt).job.data in Data.GAMES
        self.logger: MetricsLogger | None = None
        cleanup.callback(agent.bundle.train, agent.training)
        cleanup.enter_context(silenced(view(opt, RunOptions).quiet))

    def open_for_testing(self) -> None:
        self.state.rank = own_rank()
        self.test = self._open_test()
        if isinstance(self.test, NoTests):
            cause = "forward_model_generator gave no test set"
            if isinstance(self.test, NoEpisodes):
                cause = "the run has --episodes 0, so use `moyo evaluate`"
            raise UsageError(f"there is nothing to evaluate: {cause}")
        self._cleanup.enter_context(settle.running(self.opt))
        self._add_console()

    def open_for_training(self) -> None:
        """Everything that can be refused comes before the run folder is made, and that before other ranks start."""
        agent, state, opt, callbacks = self.agent, self.state, self.opt, self.callbacks
        agent.check()
        agent.bundle.zero_grad()
        agent.optimizers.modes.wake()
        siblings.follow_parent()
        if tracker := view(opt, RunOptions).tracker:
            require_extra(tracker, f"--tracker {tracker}", tracker)
        self._enter_job()
        agent.add_to_loss(callbacks.hooks["extra_loss"])
        self._cleanup.callback(agent.add_to_loss, [])
        launchers = restarts.launchers(self._job, JOB.runs)
        restarted = restarts.restarted_run(opt.out, launchers)
        out, resume = (str(restarted), True) if restarted else (opt.out, opt.resume)
        self.train = self._open_train()
        self._cleanup.enter_context(compiling.settled(agent, self.train, resume))
        self._cleanup.enter_context(clock.stopping_for_numba())
        if not self.is_worker:
            self._prepare_loop()
        if not state.rank:
            say(opening_lines(agent, self.best, self._job.size))
            if opt.init_from and not (resume and (named_folder(out) / LAST).exists()):
                say(starting_line(agent, opt.init_from, agent.load(opt.init_from)))
            state.out = self._cleanup.enter_context(open_run(opt, out, resume))
            restarts.mark(state.out, launchers)
        options = stored(opt)
        lockstep.start_alike(state, self._job)
        folder, resume = self._job.broadcast((str(state.out), resume))
        state.out, state.began = Path(folder), clock.now()
        if resume and not self.is_worker:
            resumed = self.last.resume(state.out)
            say(f"Resuming {state.out} after {state.step:,} updates." if resumed else f"Starting {state.out}.")
            if resumed:
                self._schedule.resume(state, resumed)
                self.best.recover(state)
        if isinstance(self.train, AsyncStream):
            self.train.share_tables()
        callbacks.add({"onEndEpoch": lockstep.pool_metrics})  # for what the user's tables log last
        if origin_of(opt).job.data is Data.ENVIRONMENT:
            callbacks.add(Health())
        if not state.rank:
            write_options(state.out, options)
            self._add_console()
            self.logger = MetricsLogger(state)
            callbacks.add(self.logger)
            if tracker:
                self._cleanup.enter_context(trackers.following(tracker, state.out))
        # After the logger, which drops the epochs that the checkpoint lacks.
        state.logged = self._job.broadcast(None if state.rank else logged_epochs(state.out))
        callbacks.add({"onEndEpoch": keep_line})
        if not self.is_worker:
            callbacks.add(self.last)
        self._cleanup.enter_context(Interrupts(state))
        self._cleanup.enter_context(settle.running(opt))

    def _enter_job(self) -> None:
        agent, opt = self.agent, self.opt
        job = self._job = self._cleanup.enter_context(JOB.run(opt, agent.device))
        self.state.rank, self.is_worker = job.rank, self._workers.asynchronous and job.rank > 0
        if (job.size > 1 or self._workers.asynchronous) and has_lazy(agent.bundle):
            raise UsageError("lazy modules cannot be shared among ranks or workers: run one batch through them first")
        if job.size > 1 and self._workers.num_workers not in (None, job.size - 1):
            raise UsageError(f"--num_workers {opt.num_workers}, but {job.size} processes make {job.size - 1} workers")
        if job.size > 1 and not self._workers.asynchronous:
            if hasattr(agent.rule.options, "batchsize") and opt.batchsize < job.size:
                raise UsageError(f"--batchsize {opt.batchsize} is the total, and too small for {job.size} processes")
            self._cleanup.callback(agent.use_learner, agent.learner)
            agent.use_learner(AllReduceLearner(agent.learner, job))
            self.state.peers = job.size

    def _prepare_loop(self) -> None:
        agent, state, callbacks = self.agent, self.state, self.callbacks
        self.test = self._open_test()
        self.best = BestCheckpointer(state, callbacks, self.test.metrics(), not isinstance(self.test, NoTests))
        if isinstance(self.test, TestEpisodes):
            self.best.measure_again = self.test.measure_again
        self.best.may_lack_score = isinstance(self.test, EstimatedReturns)
        callbacks.add(self.best)
        check_plateau(agent, self.best)
        schedule = self._schedule = Schedule()
        schedule.undo(agent)
        parts = {
            "state": Part(state),
            "optimizers": Part(agent.optimizers, per_rank=False),
            "rule": Part(agent.learner),
            "test": Part(self.test, per_rank=False, bulky=True),
            "stream": Part(self.train, bulky=True),
            "tables": Part(callbacks),
            "schedule": Part(schedule, per_rank=False),
            "compiler": Part(agent.compiler.history),
        }
        if self.pass_metrics:
            parts["metrics"] = Part(self.pass_metrics["train"])
        self.last = LastCheckpointer(state, parts)
        if "tune_lr" not in callbacks:
            callbacks.add({"onUpdate": schedule.onUpdate, "tune_lr": schedule.tune_lr})
        if view(self.opt, CriticOptions).critic_warmup:
            callbacks.add(CriticWarmup(agent))
            self._cleanup.callback(agent.optimizers.held.clear)

    def _open_train(self) -> Stream:
        name = "records" if self.opt.sampling == "replay" else self.agent.rule.stream
        if name == "records" and not self._workers.asynchronous:
            return self._open_records("train", TrainRecords, TrainLoader)
        make = self.callbacks.generator("train")
        made = []
        if self._plays_a_game:
            return self._open(_stream(IN_A_GAME[name])(self.state, self.callbacks), make)
        if self.agent.awaits_spaces:  # it was made without an environment, and a stream reads the settings as it opens
            with no_exit():
                made.append(make())
            self.agent.settle(facts_of(as_simulator(made[0]), self.opt))
        if self._workers.asynchronous:
            server = ActorRollouts if name == "actors" else ParameterServer
            stream: Stream = server(self.state, self.callbacks, self._job, STREAMS[name])
        else:
            stream = STREAMS[name](self.state, self.callbacks)
        self._open(stream, (lambda: made.pop() if made else make()) if made else make)
        for unused in made:  # by the rank that only learns
            as_simulator(unused).close()
        return stream

    def _open_test(self) -> Stream:
        agent = self.agent
        self.pass_metrics = {
            name: PassMetrics(agent.bundle.metrics, agent.device, agent.learner.group, name == "train")
            for name in ("train", "test")
            if agent.bundle.metrics
        }
        opt = view(self.opt, EnvOptions)
        lacks_env = origin_of(self.opt).job.data is Data.EPISODES and not opt.env
        if lacks_env and (shown := [name for name in names_with(self.opt, Trait.OUTPUT) if getattr(opt, name)]):
            raise UsageError(f"--{shown[0]} shows episodes, but the data set names no environment: give --env")
        if agent.rule.tests_on_records:
            return self._open_records("test", TestRecords, TestLoader)
        if self._plays_a_game:
            return self._open(_stream(TEST_GAMES)(self.state, self.callbacks))
        if not opt.episodes:
            return NoEpisodes(self.state, self.callbacks)
        if lacks_env:
            with no_exit():
                first = [(make := self.callbacks.generator("test"))()]
            kind = EstimatedReturns if isinstance(first[0], HeldOut) else TestEpisodes
            return self._open(kind(self.state, self.callbacks), lambda: first.pop() if first else make())
        generator = self.callbacks.hooks["forward_model_generator"][0]
        if (opt.test_env or opt.test_env_kwargs) and not isinstance(generator, NamedEnvs):
            raise UsageError(
                "--test_env and --test_env_kwargs are for the environments that rl.train makes. "
                'Your forward_model_generator chooses its own, by the partition "test"'
            )
        return self._open(TestEpisodes(self.state, self.callbacks))

    def _open_records(self, partition: str, of_models: type[Stream], of_loader: type[Stream]) -> Stream:
        """The first thing that the generator makes decides."""
        try:
            with no_exit():
                first = [(make := self.callbacks.generator(partition))()]
        except KeyError as error:  # from `loaders[partition]`
            if error.args != ("test",) or not isinstance(getattr(self, "train", None), TrainLoader):
                raise
            first = [None]
        settle.keep_job(self.opt)
        self.agent.settle()  # the generator may have asked for the sample, which brings other defaults
        if partition == "train":
            origin_of(self.opt).job.check_data(self.opt, self.agent.bundle, first[0])
        kind = (
            NoTests if first[0] is None and partition == "test" else of_loader if is_torch_data(first[0]) else of_models
        )
        return self._open(kind(self.state, self.callbacks), lambda: first.pop() if first else make())

    def _open(self, stream: Stream, make: Callable[[], Any] | None = None) -> Stream:
        self._cleanup.push(stream.cleanup)
        make = make or self.callbacks.generator(stream.partition)
        with no_exit():
            stream.open(make)
        return stream

    def _add_console(self) -> None:
        if not (self.state.rank or view(self.opt, RunOptions).quiet) and shows_progress(self.opt.progress):
            self.callbacks.add(self._cleanup.enter_context(closing(Console(self.test.length))))
        for name in ("print", "print_intermediate"):
            if name not in self.callbacks:
                self.callbacks.add({name: Console.write})

    def finish(self) -> None:
        """All ranks end with the same models and results, and find the run's files written."""
        state, job = self.state, self._job
        if isinstance(self.train, AsyncStream):
            self.train.finish()
            lockstep.share_agent(state, job)
            results = job.broadcast(state.state_dict())
            if self.is_worker:
                state.load_state_dict(results)
        self.agent.optimizers.modes.rest()
        job.wait_for_all()
        self.callbacks.fire("onEnd", state)
        job.wait_for_all()
