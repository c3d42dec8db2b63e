"""What the agent and the engine ask of an update rule."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from framework.errors import UsageError
from framework.sampling.heads import Head
from framework.sampling.stream import Stream

if TYPE_CHECKING:
    from framework.agent import Agent

Sample = dict[str, Any]


class Rule(ABC):
    settings: ClassVar[tuple[type, ...]]  # dataclasses of its flags
    defaults: ClassVar[Mapping[str, Any]] = {}  # for flags that other parts own
    train_stream: ClassVar[type[Stream]]
    test_stream: ClassVar[type[Stream]]
    discrete: ClassVar[bool] = True  # whether it can choose among discrete actions
    head: ClassVar[type[Head] | None] = None  # how its policy's output gives a continuous action

    def __init__(self, agent: "Agent") -> None:
        self.agent, self.bundle, self.opt = agent, agent.bundle, agent.opt

    @abstractmethod
    def update(self, sample: Sample) -> Mapping[str, Any]:
        """Learn from a sample, through `agent.update`, and return metrics."""

    def complete_bundle(self) -> None:  # noqa: B027
        """Add the models that the user need not supply, such as frozen copies."""

    @abstractmethod
    def check(self) -> None:
        """Refuse a bundle or settings that the rule cannot train with."""

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.bundle]:
            raise UsageError(
                f"--optim {self.opt.optim} needs the models {', '.join(names)}; the bundle lacks {', '.join(missing)}"
            )

    def first_rate(self, key: str) -> float:
        return self.opt.alpha

    def metrics(self) -> dict[str, bool]:
        """What `update` returns in a test pass, and for each whether more is better."""
        return {}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return self.bundle.output("value", s)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
