"""What the agent asks of an update rule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar, cast

from framework.config.defaults import Data, Fact, Values
from framework.config.options import Options, view
from framework.config.run import RunOptions
from framework.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bundles import Bundle
    from bundles.control import Networks
    from framework.acting.actor import Actor
    from framework.learning.learner import Learner

Sample = dict[str, Any]
StreamName = Literal["records", "replay", "rollouts", "episodes", "actors", "self_play"]
Own = TypeVar("Own", covariant=True)
Method = TypeVar("Method", bound=Callable[..., Any])


def _name_of(method: Callable[..., Any]) -> str:
    words = method.__name__.strip("_").replace("_", " ")
    return "the update" if words == "update" else f"the update's {words}"


def captured(method: Method) -> Method:
    """Under --compile, this part of an update is recorded and replayed. It may branch on options, not on tensors."""
    name = _name_of(method)

    @wraps(method)
    def call(rule: Rule[Any], *arguments: Any) -> Any:
        if not rule.bundle.training:
            return method(rule, *arguments)
        return rule.learner.compiler.call(name, method, rule, *arguments)

    return cast(Method, call)


class Rule(ABC, Generic[Own]):
    """A rule has no state: what must last from one update to the next goes into `learner.saved`."""

    name: ClassVar[str]  # for --optim
    other_names: ClassVar[tuple[str, ...]] = ()
    data: ClassVar[Data]  # the kinds that it can learn from
    options: ClassVar[type]  # the dataclass of its flags, of which `opt` is the view
    defaults: ClassVar[Values] = {}  # for the flags that other parts declare; none depends on an environment's id
    cases: ClassVar[Mapping[Data | Fact, Values]] = {}  # changes to its defaults; a later one beats an earlier
    # Under --sampling replay, it gets records instead.
    stream: ClassVar[StreamName]
    policy: ClassVar[str] = "policy:ActorPolicy"  # a file of framework.acting, and its class
    target_networks: ClassVar[tuple[str, ...]] = ()  # the models that need one
    discrete: ClassVar[bool] = True  # whether it can choose among discrete actions
    continuous: ClassVar[str | None] = None  # the class in acting/distributions.py that gives its Box actions
    takes_memory: ClassVar[bool] = False  # whether it can train recurrent models
    gives_predictions: ClassVar[bool] = False  # whether it calls `learner.on_predictions`
    takes_extra_loss: ClassVar[bool] = True  # whether it calls `update_actor`
    search_space: ClassVar[Values] = {}  # of `moyo sweep`
    tests_on_records = False

    def __init__(self, learner: Learner, actor: Actor) -> None:
        self.learner, self.actor, self.bundle, self.run = learner, actor, learner.bundle, view(actor.opt, RunOptions)
        self.opt: Own = view(actor.opt, self.options)

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        """Its default models for an environment."""
        raise UsageError(f"--optim {opt.optim} has no default models")

    @classmethod
    def complete_bundle(cls, bundle: Bundle, opt: Options) -> None:
        """Add the models that the user need not supply."""
        for name in cls.target_networks:
            bundle.add_target_network(name)

    @abstractmethod
    def check(self) -> None:
        """Refuse a bundle or settings that the rule cannot train with."""

    @abstractmethod
    def update(self, sample: Sample) -> Mapping[str, Any]:
        """Learn from a sample, through `learner.update`, and return metrics."""

    def update_actor(self, loss: Tensor, batch: Callable[[], Sample], *names: str) -> None:
        """`learner.update` for the model that acts. `batch` makes what the callback `extra_loss` is given."""
        if (extra := self.learner.extra_loss) is None:
            self.learner.update(loss, *names)
        else:
            self.learner.update(extra.added_to(loss, batch()), *names, *extra.models)

    def expect(self, part: Any, *arguments: Any) -> None:
        """Have a `captured` method that is first due in a later update compiled along with this one."""
        if self.bundle.training:
            self.learner.compiler.expect(_name_of(part), part.__wrapped__, self, *arguments)

    def gradient_steps(self, rows: int) -> int:
        """In an update on so many samples."""
        return 1

    def require(self, *names: str) -> None:
        """Refuse a bundle without these models, or an --actor other than the first."""
        rule = f"--optim {self.run.optim}"
        if self.run.actor != names[0]:
            raise UsageError(f"{rule} acts with --actor {names[0]}, not {self.run.actor}")
        if missing := [name for name in names if name not in self.bundle]:
            raise UsageError(f"{rule} needs the models {', '.join(names)}; the bundle lacks {', '.join(missing)}")

    def metrics(self) -> dict[str, bool]:
        """What `update` returns in a test pass, and for each whether more is better."""
        return {}

    def value(self, s: Any, mask: Tensor | None) -> Tensor:
        return self.bundle.output("value", s) / self.bundle.reward_scaling.factor
