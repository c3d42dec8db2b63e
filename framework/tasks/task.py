"""What the commands ask of a kind of job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Any

from framework.config.flags import Flag, Trait, flags_of, flags_with
from framework.config.options import Options
from framework.config.run import COMMON
from framework.errors import UsageError
from framework.updates import rule_entry

if TYPE_CHECKING:
    from bundles import Bundle
    from forward_models.games.base import BatchedGame
    from framework.agent import Agent

Values = Mapping[str, Any]


class Task(ABC):
    """Its module imports torch and numba within methods only, so that `--help` is quick."""

    source: str  # the flag that names its data
    explicit = False  # whether that flag alone selects it
    variant = ""  # how a message tells it from another task of the same rule
    recorded = False  # whether it learns from records, under --sampling replay
    rules: tuple[str, ...]
    groups: tuple[type, ...]  # the dataclasses of its flags, apart from the common ones and the rule's
    unused: tuple[str, ...] = ()  # flags of those groups and rules that keep their defaults
    options_class = Options  # tasks with the same one can start from each other's networks
    recipes: Mapping[str, Values] = {}

    def claims(self, values: Values) -> bool:
        return bool(values.get(self.source))

    def default_rule(self, values: Values) -> str:
        return self.rules[0]

    def default_recipe(self, values: Values) -> Values:
        return {}

    def flags(self, rule: str) -> dict[str, Flag]:
        return flags_of([*COMMON, *self.groups, rule_entry(rule, self.recorded).options])

    def offered(self, rule: str) -> dict[str, Flag]:
        return {name: spec for name, spec in self.flags(rule).items() if name not in self.unused}

    def inherited(self, rule: str) -> list[str]:
        """The flags that --init_from brings along, so that its models fit."""
        return flags_with(self.flags(rule), Trait.NETWORK)

    @abstractmethod
    def defaults(self, rule: str, values: Values, recipe: Values) -> list[Values]:
        """Layers of values, each beating the one before."""

    def implied(self, values: Values, decided: Set[str], start: Values, by_command: bool) -> Values:
        """For a new run, better defaults that follow from the other values. Those that the user `decided` stay.

        `start` is what --init_from brought along, and `by_command` tells `moyo train` from a script.
        """
        return {}

    def restored(self, saved: Values, changes: Values) -> Values:
        """What still holds of a checkpoint's options, once a command has changed some."""
        return saved

    def complete(self, opt: Options) -> None:  # noqa: B027
        """Check the options, and work out those that follow from others."""

    @abstractmethod
    def introduction(self, opt: Options) -> str: ...

    @abstractmethod
    def new_agent(self, opt: Options) -> "Agent": ...

    @abstractmethod
    def callbacks(self, agent: "Agent") -> Any:
        """The table that makes its forward models."""

    @abstractmethod
    def named_bundle(self, opt: Options, checkpoint: Values) -> "Bundle":
        """The models of --model_name, ready for the weights of a checkpoint."""

    def game(self, opt: Options) -> "BatchedGame":
        """The one that its agents play."""
        raise UsageError(f"a checkpoint of --optim {opt.optim} knows no game to play: name one with --game")

    def criteria(self, opt: Options, models: Values) -> Any:
        """Those of the built-in networks in a checkpoint."""
        return None
