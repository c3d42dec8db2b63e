"""Keeps the checkpoint with the best `--loss` metric."""

import math
import re
from collections.abc import Collection
from pathlib import Path

from framework.callbacks.state import State
from framework.callbacks.table import Callbacks
from framework.config.options import view
from framework.config.run import EpochOptions
from framework.errors import UsageError, suggestion
from framework.io import checkpoints
from framework.io.run_folder import BEST, LAST, METRICS, OPTIONS

# For the user's own metrics, where --maximize is not given.
SCORE = re.compile("(acc|accuracy|top|return|reward|success|score|win|f1|auc|precision|recall)s?\\d*|@")
ERROR = re.compile("loss|err|error|mse|mae")


class BestCheckpointer:
    """`known` names the test metrics, the default --loss first, and says for each whether more is better."""

    def __init__(self, state: State, callbacks: Callbacks, known: dict[str, bool]) -> None:
        opt, self._callbacks = view(state.opt, EpochOptions), callbacks
        own_rule = state.agent.optim is not None and state.agent.rule.tests_on_records
        self._name: str | None = opt.loss or (None if own_rule else next(iter(known)))
        self._known, self._maximize = known, opt.maximize
        # The user's own code may add metrics, and then only the first test pass can tell.
        if not (own_rule or "onSample" in callbacks or "onForward" in callbacks):
            self._check(known)

    @property
    def _sign(self) -> int:
        name = self._name or ""
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*|@", name)]
        guess = self._known.get(name, any(map(SCORE.fullmatch, words)) and not any(map(ERROR.fullmatch, words)))
        return 1 if (guess if self._maximize is None else self._maximize) else -1

    def _check(self, names: Collection[str]) -> None:
        if self._name not in names:
            hint = suggestion(str(self._name), names)
            raise UsageError(f"--loss {self._name} is not among the test metrics ({', '.join(names)}){hint}")

    def reached(self, state: State) -> bool:
        goal = state.opt.stop_at
        return goal is not None and state.best is not None and self._sign * (state.best - goal) >= 0

    def consider(self, state: State) -> None:
        assert state.out is not None
        metrics = state.test_errs
        self._name = self._name or next(iter(metrics), None)
        if self._name is None:
            raise UsageError("the test pass gave no metric to pick the best checkpoint by: return one from the rule")
        self._check(metrics)
        err = metrics[self._name]
        if math.isnan(err) or (state.best is not None and self._sign * (err - state.best) <= 0):
            return
        state.agent.learner.check_finite(weights=True)
        state.best, state.model_saved, state.saved_filename = err, True, str(state.out / BEST)
        if not state.rank and not self._holds_better(state.out / BEST, err):
            checkpoints.save(state.out / BEST, {**state.agent.export(), "score": {self._name: err}})
        for name in filter(None, self._callbacks.fire("checkpoint_filename", state, err)):
            if state.out / name in [state.out / own for own in (LAST, METRICS, OPTIONS)]:
                raise UsageError(f"checkpoint_filename returned {name}, which is one of the run's own files")
            state.saved_filename = str(state.out / name)
            if not state.rank:
                state.agent.save(state.saved_filename)

    def _holds_better(self, path: Path, err: float) -> bool:
        """A run that was killed may have found a best that its last save knows nothing of."""
        try:
            return self._sign * (checkpoints.load(path, "score")["score"].get(self._name, err) - err) > 0
        except UsageError:
            return False
