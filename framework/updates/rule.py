"""What the agent and the engine ask of an update rule."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from bundles.bundle import output_names
from bundles.control import Networks
from framework.acting.distributions import ContinuousDistribution
from framework.config.flags import Trait, flag
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.streams.episodes import TestEpisodes
from framework.streams.stream import Stream

if TYPE_CHECKING:
    from framework.agent import Agent

Sample = dict[str, Any]


@dataclass
class CriticOptions:
    """The critic's optimizer."""

    critic_alpha: float | None = flag(
        None, "the learning rate of the critics; --alpha by default", Trait.OPTIMIZER, ge=0
    )
    critic_warmup: int = flag(0, "samples, after any --warmup, in which only the critics learn", ge=0)


def is_critic(key: str) -> bool:
    return all(re.fullmatch(r"(q|value)\d*", name) for name in output_names(key))


class Rule(ABC):
    settings: ClassVar[tuple[type, ...]]  # dataclasses of its flags
    defaults: ClassVar[Mapping[str, Any]] = {}  # for flags that other parts own
    train_stream: ClassVar[type[Stream]]  # records take its place under --sampling replay
    test_stream: type[Stream] = TestEpisodes
    frozen: ClassVar[tuple[str, ...]] = ()  # the models that need a frozen copy
    discrete: ClassVar[bool] = True  # whether it can choose among discrete actions
    head: type[ContinuousDistribution] | None = None  # how its policy's output gives a continuous action

    def __init__(self, agent: "Agent") -> None:
        self.agent, self.bundle, self.opt = agent, agent.bundle, agent.opt
        self.saved: dict[str, Any] = {}  # counters and the like, which checkpoints keep

    @staticmethod
    def models(networks: Networks, opt: Any) -> dict[str, nn.Module]:
        """Its default models for an environment."""
        raise UsageError(f"--optim {opt.optim} has no default models")

    @abstractmethod
    def update(self, sample: Sample) -> Mapping[str, Any]:
        """Learn from a sample, through `agent.update`, and return metrics."""

    def note(self, sample: Sample) -> None:  # noqa: B027
        """See each sample before its update, even when the user's function does that."""

    def complete_bundle(self) -> None:
        """Add the models that the user need not supply."""
        for name in self.frozen:
            self.bundle.add_target_network(name)

    @abstractmethod
    def check(self) -> None:
        """Refuse a bundle or settings that the rule cannot train with."""

    def require(self, *names: str) -> None:
        """Refuse a bundle without these models, or an --actor other than the first."""
        if self.opt.actor != names[0]:
            raise UsageError(f"--optim {self.opt.optim} acts with --actor {names[0]}, not {self.opt.actor}")
        if missing := [name for name in names if name not in self.bundle]:
            raise UsageError(
                f"--optim {self.opt.optim} needs the models {', '.join(names)}; the bundle lacks {', '.join(missing)}"
            )

    def first_rate(self, key: str) -> float:
        rate = self.opt.built_in("critic_alpha")
        return rate if is_critic(key) and rate is not None else self.opt.alpha

    @property
    def discount(self) -> float:
        return self.opt.gamma

    @property
    def replay_batches(self) -> int:
        """Batches of --batchsize in one sample of a replay memory."""
        return 1

    def warmed_up(self, mean_reward: float) -> None:  # noqa: B027
        """A replay memory has collected its warm-up."""

    def metrics(self) -> dict[str, bool]:
        """What `update` returns in a test pass, and for each whether more is better."""
        return {}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return self.bundle.output("value", s) / self.bundle.reward_scaling.factor

    def state_dict(self) -> dict[str, Any]:
        return self.saved

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.saved = to_device(saved, self.agent.device)
