"""What callbacks see of a run."""

import os
import sys
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Literal

from framework.agent import Agent
from framework.callbacks.steering import TrainingEnvs
from framework.callbacks.timing import Times
from framework.config.flags import Trait
from framework.config.options import Options, names_with, view
from framework.config.run import EpochOptions
from framework.errors import UsageError
from framework.io import clock
from framework.learning.metrics import Meter, finite
from framework.learning.portions import Portion

_SAVED: tuple[str, ...] = ("epoch", "step", "samples", "best", "model_saved", "tested", "in_epoch")
_SAVED += ("epoch_first_step", "epoch_first_sample")


@dataclass(repr=False, eq=False)
class State:
    """The state of a run, which callbacks receive and `run_rl` returns.

    Attributes:
        agent: The agent that is trained.
        opt: The options.
        sample: The current batch.
        signature: "train" in training, and "test" in an evaluation.
        epoch: The number of the epoch, from 1.
        maxepoch: The last epoch, or None if the run is limited by steps or seconds.
        t: The number of batches that this epoch or evaluation has finished.
        step: The number of updates in the run.
        samples: The number of examples or environment steps in the run.
        progress: The share of the run's epochs, steps or seconds that is spent, from 0 to 1.
        seconds: The time since training began.
        errs: The means of this epoch's training metrics so far. Reading them waits for the device.
        test_errs: The means of the latest evaluation's metrics.
        history: A dict for each finished epoch, like its line in metrics.jsonl.
        envs: The training environments, with `set_attr`, `call` and `get_attr`.
        best: The best value of the `--loss` metric so far.
        model_saved: Whether this epoch gave a new best.
        saved_filename: The path of the best checkpoint.
        times: The seconds that this epoch spent on `data`, `update` and `test`, and its `samples_per_second`.
        out: The run folder.
        rank: The number of this process in a distributed run, from 0.
    """

    agent: Agent
    opt: Options
    sample: dict[str, Any] = field(default_factory=dict)
    signature: Literal["train", "test"] = "train"
    epoch: int = 0
    t: int = 0
    step: int = 0
    samples: int = 0
    best: float | None = None
    model_saved: bool = False
    saved_filename: str | None = None
    out: Path | None = None
    rank: int = 0
    times: Times = field(default_factory=Times)

    # The engine's own.
    peers: int = 1  # the ranks, or the workers, among which the environments are divided
    agreed_seconds: float | None = None  # in lockstep, the clock of rank 0 after the latest batch
    agreed_options: dict[str, Any] | None = None
    signal: int = 0  # the first that asked to save and stop
    pass_samples: int | None = None  # of a DataLoader, where that is known
    budget_unit: int = 1  # so many samples come at once, where none may be taken beyond the budget
    training_envs: TrainingEnvs | None = None
    logged: list[dict[str, Any]] = field(default_factory=list)  # the epochs' lines
    warned: set[str] = field(default_factory=set)  # the topics
    fresh_score: float | None = None  # of a best checkpoint that this epoch has saved
    passes_without_best: int = 0
    summary: dict[str, Any] | None = None  # of --seeds
    stopped: bool = False
    tested: bool = False
    portion: Portion = field(default_factory=Portion)  # of the current batch
    minimized: str | None = None  # the metric that has turned out to be the loss of the user's update rule
    test_note: str = ""
    test_returns: list[float] = field(default_factory=list)  # of the latest evaluation's episodes, in their order
    in_epoch: bool = False
    epoch_first_step: int = 0
    epoch_first_sample: int = 0
    meters: dict[str, Meter] = field(default_factory=lambda: {"train": Meter(), "test": Meter()})
    began: float = field(default_factory=clock.now)

    @property
    def maxepoch(self) -> int | None:
        return self.opt.maxepoch

    @maxepoch.setter
    def maxepoch(self, value: int | None) -> None:
        self.opt.maxepoch = value

    @property
    def seed(self) -> int:
        """Of the training episodes."""
        return self.opt.seed

    @property
    def place(self) -> int:
        """Among the `peers`, from 0."""
        return self.rank

    @property
    def errs(self) -> dict[str, float]:
        return self.meters["train"].read()

    @property
    def test_errs(self) -> dict[str, float]:
        return self.meters["test"].read()

    @property
    def envs(self) -> TrainingEnvs:
        if self.training_envs is None:
            raise UsageError("state.envs needs a run that trains in an environment")
        return self.training_envs

    @property
    def history(self) -> list[dict[str, Any]]:
        latest = self.logged[-1]["epoch"] if self.logged else 0
        is_finished = latest < self.epoch and not self.in_epoch
        return [*self.logged, self.epoch_record()] if is_finished else list(self.logged)

    def epoch_record(self) -> dict[str, Any]:
        groups = {"lr": self.agent.get_lr(), "train": self.errs, "test": self.test_errs if self.tested else {}}
        line = {"epoch": self.epoch, "step": self.step, "samples": self.samples, "seconds": round(self.seconds, 3)}
        return line | {name: finite(group) for name, group in groups.items()}

    @property
    def seconds(self) -> float:
        return clock.now() - self.began if self.agreed_seconds is None else self.agreed_seconds

    @property
    def epoch_samples(self) -> int:
        return self.samples - self.epoch_first_sample

    @property
    def epoch_size(self) -> int | None:
        return self.opt.epoch_size or self.pass_samples

    @property
    def progress(self) -> float:
        opt = view(self.opt, EpochOptions)
        epochs = self.epoch - 1 + min(self.epoch_samples / (self.epoch_size or inf), 1) if self.in_epoch else self.epoch
        seconds = self.seconds / opt.max_seconds if opt.max_seconds else 0
        if opt.total_steps and self.samples + self.budget_unit > opt.total_steps:
            return 1
        return min(max(epochs / (opt.maxepoch or inf), self.samples / (opt.total_steps or inf), seconds), 1)

    @property
    def _budget(self) -> list[float | None]:
        return [getattr(self.opt, name) for name in names_with(self.opt, Trait.BUDGET)]

    def log(self, name: str, value: Any, weight: Any = None) -> None:
        """Average `value`, a number or a tensor, into the metric `name` of the current training epoch or evaluation.

        `weight` is the number of things that `value` is the mean of. By default, those are the rows of the batch.
        """
        if isinstance(weight, int | float) and not 0 <= weight < inf:
            raise UsageError(f"the weight of {name!r} must be finite and not negative, not {weight}")
        portion = self.portion
        self.meters[self.signature].add(
            {name: value}, portion.weight if weight is None else weight * portion.row_weight
        )

    def warn(self, topic: str, text: str) -> None:
        """Once in a run, whatever --quiet says."""
        if topic not in self.warned and not self.place:
            print(f"moyo: warning: {text}", file=sys.stderr, flush=True)
        self.warned.add(topic)

    def stop(self) -> None:
        """End the run after this batch, with a last evaluation."""
        self.stopped = True

    def begin_epoch(self) -> None:
        if self.epoch:  # the first epoch keeps what onStart logged
            self.meters["train"] = Meter()
        self.epoch += 1
        self.epoch_first_step, self.epoch_first_sample = self.step, self.samples
        self.signature, self.t, self.times = "train", 0, Times()
        self.in_epoch, self.tested, self.model_saved = True, False, False
        self.fresh_score = None

    def state_dict(self) -> dict[str, Any]:
        meters = {name: meter.state_dict() for name, meter in self.meters.items()}
        more = {"seconds": self.seconds, "meters": meters, "stopped_under": self._budget if self.stopped else None}
        more |= {"passes_without_best": self.passes_without_best, "minimized": self.minimized}
        more["warned"] = sorted(self.warned)
        # Relative, since the folder may move.
        more["best_file"] = self.saved_filename and os.path.relpath(self.saved_filename, self.out)
        return {name: getattr(self, name) for name in _SAVED} | more

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name in _SAVED:
            setattr(self, name, saved[name])
        self.meters = {name: Meter.share_of([meter]) for name, meter in saved["meters"].items()}
        self.stopped = saved["stopped_under"] == self._budget  # another budget asks a stopped run to go on
        self.saved_filename = saved["best_file"] and str(Path(self.out or "", saved["best_file"]))
        self.passes_without_best = saved.get("passes_without_best", 0)
        self.minimized, self.warned = saved.get("minimized"), set(saved.get("warned", ()))
        self.t = self.step - self.epoch_first_step
        self.began = clock.now() - saved["seconds"]
