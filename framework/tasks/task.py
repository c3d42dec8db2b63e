"""What the resolver and the commands ask of a kind of job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, cast

from framework.config.defaults import Data, Fact, Values
from framework.config.flags import Flag, Trait, flags_of, flags_with
from framework.config.options import Options, origin_of
from framework.config.run import COMMON
from framework.errors import UsageError
from framework.updates import rules_for

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame
    from framework.agent import Agent


class Task(ABC):
    """Its module imports torch and numba within methods only, so that `--help` is quick.

    Methods that take `asked` get the values that the user has given or that a saved run has, without any defaults.
    """

    name: str  # stored with each run
    title: str  # how a message names its data
    source: str  # the flag that names its data
    data: Data  # which decides the algorithms that it takes, and the flags that it offers
    groups: tuple[type, ...]  # the dataclasses of its flags, apart from the common ones and the algorithm's
    usual_rule: str
    recipes: Mapping[str, Values] = {}
    ruled_out: tuple[Fact, ...] = ()  # the facts that hold in none of its runs
    takes_any_game = False  # whether `make_agent` builds its networks, for a game
    options_class: type[Options] = Options  # tasks with the same one can start from each other's networks

    def is_named(self, asked: Values) -> bool:
        return bool(asked.get(self.source))

    def default_rule(self, asked: Values) -> str:
        """The model that acts is the one that is trained."""
        return "q_learning" if asked.get("actor") == "q" and "q_learning" in rules_for(self.data) else self.usual_rule

    def flags(self, rule: str) -> dict[str, Flag]:
        return flags_of([*COMMON, rules_for(self.data)[rule].options, *self.groups])

    def offered(self, rule: str) -> dict[str, Flag]:
        """The others keep their defaults."""
        return {name: spec for name, spec in self.flags(rule).items() if self.data in spec.only}

    def inherited(self, rule: str) -> list[str]:
        """The flags that --init_from brings along, so that its models fit."""
        return flags_with(self.offered(rule), Trait.NETWORK)

    def defaults(self, asked: Values) -> Values:
        """They beat the algorithm's."""
        return {}

    def default_recipe(self, asked: Values) -> Values:
        """If the user names none."""
        return {}

    def implied(self, values: Values, decided: Set[str], start: Values) -> Values:
        """For a new run, the defaults that follow from the other values. Those that the user `decided` stay.

        `start` is what --init_from brought along.
        """
        return {}

    def restored(self, saved: Values, changes: Values) -> Values:
        """What still holds of a checkpoint's options, once a command has changed some."""
        return saved

    def completed(self, values: Values) -> Values:
        """Check the values of any run, and return those that are looked up when they are None."""
        return {}

    @abstractmethod
    def describe(self, opt: Options) -> str:
        """For the first line of a run."""

    def repays_compiling(self, opt: Options) -> bool:
        """For a run whose stream cannot tell."""
        return False

    def check_data(self, opt: Options, bundle: Any, data: object) -> None:  # noqa: B027
        """Refuse what a script's generator has returned for training, if the options were settled for other data."""

    def teacher_of(self, opt: Options) -> str | None:
        """The checkpoint that the run also learns from."""
        return None

    def open_teacher(self, name: str, agent: "Agent") -> Any:
        """Only for the jobs that have --teacher."""
        raise NotImplementedError

    @abstractmethod
    def new_agent(self, opt: Options) -> "Agent": ...

    @abstractmethod
    def callbacks(self, agent: "Agent") -> Any:
        """The table that makes its forward models."""

    def agent_and_callbacks(self, opt: Options, cleanup: ExitStack) -> tuple["Agent", Any]:
        agent = self.new_agent(opt)
        return agent, task_of(opt).callbacks(agent)  # an environment may have changed the job

    @abstractmethod
    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        """The models of --model_name, ready for the weights of a checkpoint."""

    def game_name(self, opt: Options) -> str | None:
        """As --game takes it."""
        return None

    def game(self, opt: Options) -> "BatchedGame":
        """The one that its agents play."""
        raise UsageError(f"a checkpoint of --optim {opt.optim} knows no game to play: name one with --game")

    def criteria(self, opt: Options, models: Values) -> Any:
        """Those of the built-in networks in a checkpoint."""
        return None


def task_of(opt: Options) -> Task:
    return cast(Task, origin_of(opt).job)
