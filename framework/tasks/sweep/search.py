"""The trials of a sweep. This process alone talks to Optuna, and follows each run by its files."""

import math
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from framework.comm import siblings
from framework.comm.ranks import say
from framework.errors import UsageError
from framework.io import checkpoints, shell
from framework.io.run_folder import logged_epochs
from framework.tasks.sweep.options import SweepOptions
from framework.tasks.sweep.runs import Running, Runs
from framework.tasks.sweep.space import as_flags, settings_of

STUDY = "study.db"
USUAL_TRIALS, RANDOM_TRIALS = 30, 8  # the latter come first, before the sampler has anything to go by
UNPRUNED_TRIALS, UNPRUNED_EPOCHS = 4, 2
HOPELESS_TRIALS = 6  # that may all fail
SAVE_SECONDS = 5  # of the time spent


@contextmanager
def open_study(folder: Path, opt: SweepOptions) -> Iterator[optuna.Study]:
    """It maximizes, so a metric of which less is better is negated."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with closing(sqlite3.connect(folder / STUDY)) as connection:  # a URL would give a meaning to parts of the path
            storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": lambda: connection})
            median = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, UNPRUNED_EPOCHS)
            study = optuna.create_study(
                storage=storage, pruner=median, study_name="moyo", direction="maximize", load_if_exists=True
            )
            seed = opt.seed + len(study.trials)  # or a resumed sweep would draw its first trials again
            study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed, constant_liar=True)
            yield study
            storage.engine.dispose()
    finally:
        optuna.logging.set_verbosity(verbosity)


def trial_folder(folder: Path, trial: optuna.Trial | FrozenTrial) -> Path:
    return folder / "trials" / str(trial.user_attrs["run"])


class Search:
    def __init__(self, study: optuna.Study, space: Mapping[str, Any], folder: Path, opt: SweepOptions) -> None:
        self._study, self._space, self._folder, self._opt = study, dict(space), folder, opt
        self._trials: dict[Running, optuna.Trial] = {}
        self._reported: dict[Running, int] = {}  # the latest epoch
        self._pruned: set[Running] = set()
        self._began = time.monotonic() - study.user_attrs.get("seconds", 0)
        self._goal: tuple[str, int] | None = None
        for trial in study.get_trials(states=[TrialState.RUNNING]):  # a new trial takes over its run
            if "run" in trial.user_attrs and trial.params.keys() == space.keys():
                study.enqueue_trial(trial.params, {"run": trial.user_attrs["run"]})
            study.tell(trial.number, state=TrialState.FAIL)
        self._started = len({trial.user_attrs["run"] for trial in study.trials if "run" in trial.user_attrs})
        self._waiting = len(study.get_trials(states=[TrialState.WAITING]))

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _wants_more(self) -> bool:
        opt = self._opt
        trials = opt.trials or (math.inf if opt.sweep_seconds else USUAL_TRIALS)
        is_in_time = not self._started or self._seconds < (opt.sweep_seconds or math.inf)
        return bool(self._waiting) or (self._started < trials and is_in_time)

    def run(self, runs: Runs) -> None:
        saved = self._seconds
        while runs.running or self._wants_more():
            while runs.free and self._wants_more():
                self._start(runs)
            for run in runs.ended():
                self._finish(run)
            for run in set(runs.running) - self._pruned:
                if self._report(run) and self._opt.prune and self._trials[run].should_prune():
                    self._pruned.add(run)
                    siblings.ask_to_stop(run.process)
            if self._seconds > saved + SAVE_SECONDS:
                self._study.set_user_attr("seconds", saved := self._seconds)
        self._study.set_user_attr("seconds", self._seconds)

    def _start(self, runs: Runs) -> None:
        trial = self._study.ask(self._space)
        if "run" in trial.user_attrs:
            self._waiting -= 1
        else:
            trial.set_user_attr("run", self._started)
            self._started += 1
        flags = [*as_flags(settings_of(trial.params)), f"--seed={self._opt.seed + trial.user_attrs['run']}"]
        self._trials[runs.start(flags, trial_folder(self._folder, trial))] = trial

    def _report(self, run: Running) -> bool:
        """Whether it has a new figure."""
        logged = logged_epochs(run.folder)
        lines = [line for line in logged if line["epoch"] > self._reported.get(run, 0)]
        if lines and self._goal is None:
            with suppress(UsageError):  # it has no best checkpoint yet
                metric, _, maximize = checkpoints.score_of(run.folder)
                self._goal = metric, 1 if maximize else -1
        if not lines or self._goal is None:
            return False
        (metric, sign), self._reported[run] = self._goal, lines[-1]["epoch"]
        part = "test" if any(line["test"] for line in logged) else "train"
        figures = {line["epoch"]: line[part][metric] for line in lines if line[part].get(metric) is not None}
        for epoch, value in figures.items():
            self._trials[run].report(sign * value, epoch)
        return bool(figures)

    def _finish(self, run: Running) -> None:
        self._report(run)
        trial = self._trials.pop(run)
        if not run.process.returncode:
            metric, value, maximize = checkpoints.score_of(run.folder)
            self._study.tell(trial, value if maximize else -value)
            outcome = f"{metric} {value:.4g}"
        elif run in self._pruned:
            self._study.tell(trial, state=TrialState.PRUNED)
            outcome = f"pruned after epoch {self._reported[run]}"
        else:
            trial.set_user_attr("failure", run.reason)
            self._study.tell(trial, state=TrialState.FAIL)
            outcome = f"failed: {run.reason}"
        say(f"trial {trial.user_attrs['run']}: {outcome} | {shell.join(as_flags(rounded(trial.params)))}")
        failures = [each for each in self._study.trials if "failure" in each.user_attrs]
        if len(failures) >= HOPELESS_TRIALS and not self._study.get_trials(states=[TrialState.COMPLETE]):
            raise UsageError(f"{len(failures)} trials have failed, and none has finished: {run.reason}")


def rounded(params: Mapping[str, Any]) -> dict[str, Any]:
    """For showing."""
    return {name: float(f"{x:.3g}") if isinstance(x, float) else x for name, x in settings_of(params).items()}
