"""What the engine asks of a source of batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, NamedTuple

from framework.callbacks import Callbacks
from framework.errors import UsageError
from framework.state import State


class Batch(NamedTuple):
    sample: dict[str, Any] | None  # on the device; None if there is nothing to learn from yet
    new_samples: int  # over all ranks; in a test pass, this rank's


class Stream(ABC):
    role = "train"
    length: int | None = None  # batches in a test pass, where that is known
    measures_with_rule = False
    turn: AbstractContextManager[Any] = nullcontext()  # workers in threads take turns at the user's tables

    def __init__(self, state: State, callbacks: Callbacks) -> None:
        self.state, self.opt, self.agent, self.callbacks = state, state.opt, state.agent, callbacks
        self.group, self.cleanup = state.agent.group, ExitStack()

    @abstractmethod
    def open(self, make: Callable[[], Any]) -> None:
        """Make the forward models, and refuse any that cannot be used."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """One pass, or in training what is left of one."""

    def show(self, sample: dict[str, Any]) -> None:
        """Make it the state's sample, as the callbacks change it."""
        with self.turn:
            self.state.sample = self.callbacks.postprocess(sample)
            self.callbacks.fire("onSample", self.state)

    def learn(self, sample: dict[str, Any]) -> None:
        self.show(sample)
        self.state.meters["train"].add(self.agent.optimize(self.state.sample), self.agent.share)

    def claim(self, model: Any) -> Any:
        """Refuse a model with a state of its own that another slot, or the other partition, is already using."""
        core = getattr(model, "unwrapped", model)
        if id(core) in self.callbacks.claimed:
            raise UsageError("forward_model_generator returned the same object twice: make a new one at each call")
        self.callbacks.claimed[id(core)] = core
        return model

    def epoch_goes_on(self) -> bool:
        state = self.state
        full = state.epoch_samples >= self.opt.epoch_size or (state.epoch_samples and state.progress >= 1)
        return not (full or state.stopped)

    def metrics(self) -> dict[str, bool]:
        """The metrics of a test pass, the default `--loss` first, and for each whether more is better."""
        return {}

    def measure(self, sample: dict[str, Any]) -> Mapping[str, Any]:
        """The metrics of one test batch."""
        return {}

    @property
    def saved_bytes(self) -> int:
        """The bulk of its `state_dict`."""
        return 0

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:  # noqa: B027
        pass

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        """Take on the states of another number of ranks."""
        self.load_state_dict(shares[0])

    def close(self) -> None:
        self.cleanup.close()
