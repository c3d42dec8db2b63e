"""What the engine asks of a source of batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

from forward_models.envs import normalizers
from forward_models.protocol import ForwardModelDied
from framework.callbacks.state import State
from framework.callbacks.table import Callbacks
from framework.comm.ranks import say
from framework.config.options import view
from framework.config.run import EpochOptions, RunOptions
from framework.errors import UsageError
from framework.learning.portions import Portion

# A sample on the device, or None if there is nothing to learn from yet; and how many samples are new, over all ranks
# in training and on this one in a test pass.
Batch = tuple[dict[str, Any] | None, int]


class Calls(NamedTuple):
    updates: float  # gradient steps
    acting: float


@contextmanager
def no_exit() -> Iterator[None]:
    """A forward model that calls sys.exit would end a run half done, and perhaps with the status of a success."""
    try:
        yield
    except SystemExit as error:
        raise ForwardModelDied(f"a forward model called sys.exit({', '.join(map(repr, error.args))})") from error


class Stream(ABC):
    partition = "train"
    length: int | None = None  # batches in a test pass, where that is known
    note = ""  # for the log, if the latest test pass was capped
    optimized_elsewhere = False  # whether workers have already learned from its samples
    turn: AbstractContextManager[Any] = nullcontext()  # workers in threads take turns at the user's tables

    def __init__(self, state: State, callbacks: Callbacks) -> None:
        self.state, self.agent, self.callbacks, self.cleanup = state, state.agent, callbacks, ExitStack()
        self.group, self.run = state.agent.learner.group, view(state.opt, RunOptions)
        self.portion = Portion(1 / self.group.size, 1 / self.group.size)  # of the latest batch
        self._budget = view(state.opt, EpochOptions)

    @abstractmethod
    def open(self, make: Callable[[], Any]) -> None:
        """Make the forward models, and refuse any that cannot be used."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """One pass, or in training what is left of one."""

    def __iter__(self) -> Iterator[Batch]:
        with no_exit():
            yield from self.batches()

    def present(self, sample: dict[str, Any]) -> None:
        """Make it the state's sample, as the callbacks change it."""
        hooks, self.state.sample = self.callbacks.hooks, sample
        self.state.portion = self.agent.learner.portion = self.portion
        if hooks["forward_model_batch_postprocess"] or hooks["onSample"]:
            with self.turn:
                for postprocess in hooks["forward_model_batch_postprocess"]:
                    if (changed := postprocess(self.state.sample)) is not None:
                        self.state.sample = changed
                self.callbacks.fire("onSample", self.state)

    def after_update(self, metrics: Mapping[str, Any]) -> None:
        if metrics:
            self.state.meters[self.partition].add(metrics, self.portion.weight, self.portion.row_weight)

    def log(self, name: str, value: Any) -> None:
        """For an episode or a game, which counts once whatever the batches are."""
        self.state.meters[self.state.signature].add({name: value})

    def calls_per_sample(self) -> Calls | None:
        """For streams whose runs are many small calls to torch, which --compile makes quicker."""
        return None

    def statistics(self) -> list[normalizers.Statistics]:
        """Those of its environments' NormalizeObservation wrappers."""
        return []

    def end_pass(self) -> None:
        """After training: tests and checkpoints get the statistics of all environments."""
        if parts := [part for parts in self.group.gather(self.statistics()) for part in parts]:
            if self.agent.actor.env_statistics is None:
                say(
                    "Evaluations use the training statistics of NormalizeObservation. "
                    "To give them to another environment, call agent.prepare_env(env)."
                )
            self.agent.actor.env_statistics = normalizers.pooled(parts)

    def end_test(self) -> None:  # noqa: B027
        """After a whole test pass, when the metrics are those of all ranks."""

    def claim(self, model: Any) -> Any:
        """Refuse a model with a state of its own that another slot, or the other partition, is already using."""
        core = getattr(model, "unwrapped", model)
        if id(core) in self.callbacks.claimed:
            raise UsageError("forward_model_generator returned the same object twice: make a new one at each call")
        self.callbacks.claimed[id(core)] = core
        return model

    def epoch_goes_on(self) -> bool:
        state, opt = self.state, self._budget
        done = state.epoch_samples
        if state.stopped or done >= (opt.epoch_size or math.inf):
            return False
        may_be_spent = opt.total_steps or opt.max_seconds or (opt.maxepoch and state.epoch > opt.maxepoch)
        return not (done and may_be_spent and state.progress >= 1)

    def metrics(self) -> dict[str, bool]:
        """The metrics of a test pass, the default `--loss` first, and for each whether more is better."""
        return self.agent.rule.metrics()

    @property
    def saved_bytes(self) -> int:
        """The bulk of its `state_dict`."""
        return 0

    def experience(self) -> dict[str, Any]:
        """The part of its `state_dict` that an asynchronous worker keeps, whose episodes restart."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:  # noqa: B027
        pass

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        """Take on the states of another number of ranks."""
        self.load_state_dict(shares[0])
