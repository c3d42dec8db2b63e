"""Turns dataclasses into flags: argparse splits the command line, and pydantic converts and checks the values."""

import argparse
import dataclasses
import enum
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin, get_type_hints

import pydantic

from forward_models.user_code import Factory
from framework.config.defaults import Data
from framework.errors import UsageError, suggestion

# The field's words. A script's own flag may take such a name.
ALIASES = {"lr": "alpha", "learning_rate": "alpha", "algo": "optim", "num_envs": "num_forward_models"}
REPLACE_HELP = "replace the file even if it is not Moyo's own unchanged output"
NONE = "none"  # how a command line or a TOML file says None, where the flag takes no text
DESTRUCTIVE = ("replace",)  # flags that discard data, and so are never offered as a guess
Group = TypeVar("Group")
_STRICTNESS = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


class Trait(enum.Flag):
    """How a flag is treated, apart from what it sets."""

    NONE = 0
    FREE = enum.auto()  # may change on resuming; any other change would make the run another experiment
    LOCAL = enum.auto()  # may differ between ranks
    UNSAVED = enum.auto()  # is never taken from a saved run
    NETWORK = enum.auto()  # shapes a network, so --init_from brings it along
    CODE = enum.auto()  # may name a module to import
    OPTIMIZER = enum.auto()  # under another value, the optimizers start afresh
    BUDGET = enum.auto()  # giving one budget replaces the defaults of all
    TARGET = enum.auto()  # likewise for the ways to update target networks
    RATE = enum.auto()  # is a learning rate, which may change on resuming if the budget does
    SOFT = enum.auto()  # unless the user chose it, it gives way to a script's optimizer, loader or environments
    EVALUATION = enum.auto()  # is for a test pass without training
    SCRIPT = enum.auto()  # is a script's own, which the framework must neither read nor set
    ANNOUNCED = enum.auto()  # a resumed run says if it has changed
    TUNING = FREE | ANNOUNCED  # sets how much work a step is, and no saved state depends on it
    PER_COMMAND = FREE | LOCAL | UNSAVED
    OUTPUT = PER_COMMAND | EVALUATION


_FIELDS = "__dataclass_fields__"
_METADATA: dict[str, Any] = {"help": "", "bounds": {}, "traits": Trait.NONE, "only": Data.ANY}


def flag(default: Any, help: str, traits: Trait = Trait.NONE, only: Data = Data.ANY, **bounds: Any) -> Any:
    """A dataclass field with its help, and bounds as pydantic names them (gt, ge, lt, le).

    A job offers it `only` on these kinds of data.
    """
    metadata = {"help": help, "bounds": bounds, "traits": traits, "only": only}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    annotation: Any
    default: Any
    help: str
    bounds: Mapping[str, Any]
    traits: Trait
    only: Data
    group: type  # the dataclass that declares it

    @property
    def kind(self) -> Any:
        """The annotation without `| None`."""
        return get_args(self.annotation)[0] if get_origin(self.annotation) in (Union, UnionType) else self.annotation

    @property
    def takes_none(self) -> bool:
        return type(None) in get_args(self.annotation)

    @property
    def reads_none(self) -> bool:
        """Whether the word NONE stands for None, and is not text."""
        return self.takes_none and self.kind in (int, float, bool)

    @property
    def container(self) -> Any:
        return get_origin(self.kind) or self.kind

    def convert(self, value: Any) -> Any:
        """A checked value, from text or from Python."""
        if value is dataclasses.MISSING:
            raise UsageError(f"--{self.name} is required")
        if isinstance(value, str) and value == NONE and self.reads_none:
            return None
        if isinstance(value, Factory):
            return value
        given = os.fspath(value) if isinstance(value, os.PathLike) else value
        try:
            if self.container is dict and isinstance(given, str):
                given = json.loads(given)
            elif self.container in (list, tuple) and isinstance(given, str):
                given = given.split(",")
            checked: Any = Annotated[self.annotation, pydantic.Field(**self.bounds)]
            return pydantic.TypeAdapter(list[checked], config=_STRICTNESS).validate_python([given])[0]
        except pydantic.ValidationError as error:
            raise UsageError(f"--{self.name} {value!r}: {error.errors()[0]['msg'].lower()}") from None
        except json.JSONDecodeError as error:
            raise UsageError(f"--{self.name} {value!r} is not JSON: {error}") from None


def flags_of(groups: Iterable[type]) -> dict[str, Flag]:
    flags: dict[str, Flag] = {}
    for group in groups:
        hints = get_type_hints(group, include_extras=True)
        for field in dataclasses.fields(group):
            owner = next(base for base in group.__mro__[::-1] if field in vars(base).get(_FIELDS, {}).values())
            if field.name in flags and flags[field.name].group is not owner:
                raise UsageError(f"{group.__name__}.{field.name} is already a flag: set its default with a keyword")
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            help, bounds, traits, only = (field.metadata.get(key, empty) for key, empty in _METADATA.items())
            flags[field.name] = Flag(field.name, hints[field.name], default, help, bounds, traits, only, owner)
    return flags


def flags_with(flags: Mapping[str, Flag], trait: Trait) -> list[str]:
    return [name for name, spec in flags.items() if trait in spec.traits]


def aliases_of(flags: Iterable[str]) -> dict[str, str]:
    taken = set(flags)
    return {alias: name for alias, name in ALIASES.items() if alias not in taken}


def merged_dict(weaker: Any, stronger: Any) -> Any:
    """Two values of a flag: dicts add up key by key, into a new one, and otherwise the stronger one counts."""
    if type(stronger) is not dict:
        return stronger
    merged = {key: merged_dict(None, value) for key, value in weaker.items()} if type(weaker) is dict else {}
    return merged | {key: merged_dict(merged.get(key), value) for key, value in stronger.items()}


class Parser(argparse.ArgumentParser):
    """Raises where argparse would exit, and reports only the flags that were given."""

    def __init__(
        self,
        flags: Mapping[str, Flag],
        defaults: Mapping[str, Any] | None = None,
        first: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
        **details: Any,
    ) -> None:
        """The help opens with the flags that `first` names."""
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **details)
        self.flags = flags
        aliases = aliases_of(flags) if aliases is None else aliases
        sections: dict[type | None, Any] = {}
        for name, spec in ({name: flags[name] for name in first if name in flags} | dict(flags)).items():
            if (group := None if name in first else spec.group) not in sections:
                title = (group.__doc__ or "").split("\n")[0].rstrip(".") if group else "Start here"
                sections[group] = self.add_argument_group(title)
            default = (defaults or {}).get(name, spec.default)
            hidden = default in (None, (), {}, dataclasses.MISSING) or default is False or callable(default)
            help = (spec.help if hidden else f"{spec.help} (default: {default})").replace("%", "%%")
            names = [f"--{name}", *(f"--{alias}" for alias, target in aliases.items() if target == name)]
            sections[group].add_argument(*names, default=argparse.SUPPRESS, help=help, **_shape(spec))

    def add_json(self) -> None:
        """For the help alone: `main` has taken the flag out."""
        help = "print the result as JSON, and send other output to standard error"
        self.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help=help)

    def add_checkpoint(self) -> None:
        self.add_argument("checkpoint", help="a checkpoint, or a run folder for its best one")

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def split(self, argv: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """The known flags, still as text, and the words left over."""
        namespace, rest = self.parse_known_args([self._respell(word) for word in argv])
        given = vars(namespace)
        for name, value in given.items():
            if name in self.flags and isinstance(value, list) and len(value) == 1:
                given[name] = value[0]  # `64,64` is as good as `64 64`
        return given, rest

    def parse(self, argv: Sequence[str]) -> dict[str, Any]:
        """The positional arguments and the flags that were given, converted."""
        given, rest = self.split(argv)
        if rest:
            raise unknown_argument(rest[0], self.flags)
        return {name: self.flags[name].convert(value) if name in self.flags else value for name, value in given.items()}

    def _respell(self, word: str) -> str:
        if not word.startswith("--") or word == "--":
            return word
        name, equals, value = word[2:].partition("=")
        name = name.replace("-", "_")
        if name.startswith("no_") and name not in self.flags:
            name = f"no-{name[3:]}"
        return f"--{name}{equals}{value}"


def settings_of(group: type[Group], given: Mapping[str, Any]) -> Group:
    """One dataclass, from what was given for several."""
    return group(**{name: given[name] for name in flags_of([group]) if name in given})


def _shape(spec: Flag) -> dict[str, Any]:
    if spec.kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if spec.container is Literal:
        return {"metavar": "|".join(map(str, get_args(spec.kind)))}
    if spec.container in (list, tuple):
        return {"nargs": "+", "metavar": "X"}
    return {"metavar": {int: "N", float: "X", dict: "JSON"}.get(spec.container, "TEXT")}


def flag_name(word: str) -> str:
    return word.lstrip("-").partition("=")[0].replace("-", "_").removeprefix("no_")


def unknown_argument(word: str, known: Iterable[str]) -> UsageError:
    if not word.startswith("-"):
        return UsageError(f"unexpected argument {word!r} (a switch takes no value: write --NAME or --no-NAME)")
    known = [name for name in known if name not in DESTRUCTIVE]
    return UsageError(f"unknown flag {word.partition('=')[0]}{suggestion(flag_name(word), known, '--')}")
