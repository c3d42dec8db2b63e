"""Keeps the checkpoint with the best `--loss` metric."""

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from framework.callbacks.directions import direction_of, family_of
from framework.callbacks.state import State
from framework.callbacks.table import Callbacks
from framework.comm.ranks import say
from framework.config.options import view
from framework.config.run import EpochOptions
from framework.errors import UsageError, suggestion
from framework.io import checkpoints
from framework.io.run_folder import BEST, LAST, METRICS, OPTIONS


class BestCheckpointer:
    """`known` names the test metrics, the default --loss first, and says for each whether more is better.

    Without a test set, the training metrics stand in, and the checkpoint follows the latest weights.
    """

    def __init__(self, state: State, callbacks: Callbacks, known: dict[str, bool], has_tests: bool) -> None:
        opt, self._callbacks = view(state.opt, EpochOptions), callbacks
        own_rule = state.agent.optim is not None and state.agent.rule.tests_on_records
        self.name: str | None = opt.loss or (None if own_rule else next(iter(known)))
        self._state, self._own, self._known = state, state.agent.bundle.metrics, known
        self._maximize, self.has_tests = opt.maximize, has_tests
        # The figure that made a checkpoint the best is partly luck. This measures its metric again, if it can.
        self.measure_again: Callable[[str], float | None] = lambda name: None
        self.may_lack_score = False  # whether a test pass may rightly give no number
        # The user's own code may add metrics, and then only the first test pass can tell.
        if not (
            own_rule or "onSample" in callbacks or "onForward" in callbacks or family_of(self.name or "", self._own)
        ):
            self._check([*known, *self._own])
        # Only its first update can show that a rule's metric is the loss that it minimizes.
        self._awaits_update = own_rule
        if not own_rule:
            self._require_direction(self.name)

    def _direction(self, name: str | None) -> bool | None:
        if self._maximize is not None or name is None:
            return self._maximize
        return False if name == self._state.minimized else direction_of(name, self._known, self._own)

    def _require_direction(self, name: str | None) -> bool:
        if (direction := self._direction(name)) is None:
            raise UsageError(
                f"the best checkpoint is chosen by the metric {name!r}, and Moyo does not know whether more of it is "
                "better: give --maximize or --no-maximize (in a script, maximize=True or maximize=False)"
                + suggestion(str(name), [*self._known, *self._own])
            )
        return direction

    @property
    def is_directed(self) -> bool:
        return self._direction(self.name) is not None

    @property
    def sign(self) -> int:
        return 1 if self._require_direction(self.name) else -1

    def onUpdate(self, state: State) -> None:
        if not self._awaits_update:
            return
        self._awaits_update = False
        latest = state.agent.latest_metrics
        name = self.name or next(iter(latest), None)
        if name is None or self._direction(name) is not None:
            return
        loss = state.agent.learner.summed_losses()
        is_loss = name in latest and math.isclose(latest[name], loss, rel_tol=1e-5)
        if state.agent.learner.group.total(is_loss):
            state.minimized = name
        self._require_direction(name)

    def require_one(self, state: State) -> None:
        """At the end of a run."""
        if self.may_lack_score and state.tested and state.best is None:
            say(f"No evaluation has given {self.name}, so the best checkpoint holds the last weights.")
            state.saved_filename = str(Path(state.out or "", BEST))
            if not state.rank:
                state.agent.save(state.saved_filename)
        elif self.has_tests and state.tested and state.best is None:
            raise UsageError(
                f"{self.name} was NaN in every evaluation, so there is no best checkpoint. Look for NaN in the test "
                f"data, or for labels that are all ignored, or choose another --loss. The weights are in {LAST}"
            )

    def _check(self, names: Collection[str]) -> None:
        if self.name not in names:
            hint = suggestion(str(self.name), names)
            raise UsageError(f"--loss {self.name} is not among the test metrics ({', '.join(names)}){hint}")

    def reached(self, state: State) -> bool:
        goal = state.opt.stop_at
        return goal is not None and state.best is not None and self.sign * (state.best - goal) >= 0

    def judged(self, state: State) -> dict[str, float]:
        return state.test_errs if self.has_tests else state.errs

    def consider(self, state: State) -> None:
        assert state.out is not None
        metrics = self.judged(state)
        if not self.has_tests and self.name in self._known:  # no episode may have ended in this epoch
            metrics.setdefault(self.name, math.nan)
        self.name = self.name or next(iter(metrics), None)
        if self.name is None:
            raise UsageError(
                "the evaluation gave no metric to select a checkpoint by: return one from your update rule"
            )
        self._check(metrics)
        err = metrics[self.name]
        worse = math.isnan(err) or (state.best is not None and self.sign * err < self.sign * state.best)
        state.passes_without_best = state.passes_without_best + 1 if worse or err == state.best else 0
        if worse and self.has_tests:
            return
        state.agent.learner.check_finite(weights=True)
        # A tie goes to the later weights: they have learned more, and a few episodes cannot tell the two apart.
        state.fresh_score = self.measure_again(self.name)
        if not state.rank and not (self.has_tests and self._holds_better(state.out / BEST, err)):
            place = {"epoch": state.epoch, "step": state.step, "chosen_by": err}
            self.write(state.agent.export(), err if state.fresh_score is None else state.fresh_score, place)
        state.saved_filename = str(state.out / BEST)
        if worse or err == state.best:
            return
        state.best, state.model_saved = err, True
        for name in filter(None, self._callbacks.fire("checkpoint_filename", state, err) if state.epoch else ()):
            if state.out / name in [state.out / own for own in (LAST, METRICS, OPTIONS)]:
                raise UsageError(f"checkpoint_filename returned {name}, which is one of the run's own files")
            state.saved_filename = str(state.out / name)
            if not state.rank:
                state.agent.save(state.saved_filename)

    def write(self, parts: Mapping[str, Any], score: float, place: Mapping[str, Any]) -> None:
        selection = {**place, "maximize": self._direction(self.name)}
        checkpoints.save(
            Path(self._state.out or "", BEST), {**parts, "score": {self.name: score}, "selection": selection}
        )

    def recover(self, state: State) -> None:
        """On resuming: never name a file that is no longer there."""
        assert state.out is not None
        problem = ""
        if state.best is not None and not state.rank:
            try:
                checkpoints.load(state.out / BEST, "score")
            except UsageError as error:
                problem = str(error)
            if not Path(state.saved_filename or "").is_file():
                state.saved_filename = str(state.out / BEST)
        if state.agent.learner.group.broadcast(problem):
            say(f"The best checkpoint is lost ({problem}), so the choice starts anew from the current weights.")
            state.best = state.saved_filename = None
            if state.tested:
                self.consider(state)

    def _holds_better(self, path: Path, err: float) -> bool:
        """A run that was killed may have found a best that its last save knows nothing of."""
        try:
            saved = checkpoints.load(path, "score", optional=["selection"])
        except UsageError:
            return False
        if self.name not in saved["score"]:
            return False
        return (saved.get("selection", {}).get("chosen_by", saved["score"][self.name]) - err) * self.sign > 0
