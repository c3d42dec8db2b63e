"""`opt`, the flat set of a run's options, and the typed views through which the framework reads it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from numbers import Real
from types import SimpleNamespace
from typing import Any, ClassVar

from framework.config.flags import Group, Trait, flags_of
from framework.config.run import COMMON
from framework.errors import suggestion


class Options(SimpleNamespace):
    """The options of a run, as `parse_options` returns them. Each flag is an attribute, which a callback may change."""

    # A script's flag may have any name and would hide a method, so new helpers are functions of this module.
    __slots__ = ("_traits", "_unchosen", "_views", "command_line")
    _COMMON_TRAITS: ClassVar = {name: spec.traits for name, spec in flags_of(COMMON).items()}

    def __init__(self, /, *mapping: Any, **values: Any) -> None:
        super().__init__(*mapping, **values)
        self.command_line: list[str] | None = None
        self._traits: Mapping[str, Trait] = self._COMMON_TRAITS
        self._unchosen: dict[str, Any] = {}
        self._views: dict[type, Any] = {}

    def __reduce__(self) -> Any:
        return type(self), (), (vars(self), {"_traits": self._traits, "_unchosen": self._unchosen})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this run has no option {name!r}{suggestion(name, vars(self))}")

    def to_dict(self) -> dict[str, Any]:
        """Return the options as a dict of plain JSON values."""
        return json.loads(
            json.dumps(vars(self), default=lambda value: value.value if isinstance(value, Enum) else str(value))
        )

    def scalars(self) -> dict[str, Any]:
        """The settings whose changes a checkpoint keeps, and workers follow."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Real | str | None)}

    def portable(self) -> dict[str, Any]:
        """`to_dict`, made to mean the same when it is read from another working folder."""
        return self.to_dict()


def declared(kind: type[Options], values: Mapping[str, Any], traits: Mapping[str, Trait]) -> Options:
    opt = kind(**values)
    opt._traits = traits
    return opt


def mark_unchosen(opt: Options, names: Iterable[str]) -> None:
    opt._unchosen = {name: getattr(opt, name) for name in names}


def unchosen(opt: Options) -> list[str]:
    """The flags of a new run that still have a default which nobody asked for."""
    return [name for name, value in opt._unchosen.items() if getattr(opt, name) == value]


def chosen(opt: Options, name: str) -> bool:
    """Whether the user has set this flag. A resumed run no longer knows, and has been checked before."""
    return bool(opt._unchosen) and name not in unchosen(opt)


def set_defaults(opt: Options, **values: Any) -> None:
    """Replace defaults with better ones, once it is known what the script trains on and with."""
    better = {name: values[name] for name in unchosen(opt) if name in values}
    assign(opt, better)
    opt._unchosen = opt._unchosen | better


def traits_of(opt: Options) -> Mapping[str, Trait]:
    return opt._traits


def names_with(opt: Options, trait: Trait) -> list[str]:
    return [name for name, traits in opt._traits.items() if trait in traits]


def view(opt: Options, group: type[Group]) -> Group:
    """`opt` as one dataclass of flags. The two share their values, so a change to either shows in the other.

    A flag that the job lacks reads as its default, even if the script has one of its own by that name.
    """
    if group not in opt._views:
        flags = flags_of([group])
        hidden = [name for name in names_with(opt, Trait.SCRIPT) if name in flags]
        members: dict[str, Any] = {name: property(lambda _, name=name: flags[name].default) for name in hidden}  # type: ignore[misc]
        members["__reduce__"] = lambda _: (view, (opt, group))
        opt._views[group] = object.__new__(type(group.__name__, (group,), members))
        opt._views[group].__dict__ = vars(opt)
    return opt._views[group]


def assign(opt: Options, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        setattr(opt, name, value)


@contextmanager
def overridden(opt: Options, **values: Any) -> Iterator[None]:
    """Other values for the length of a run: the script may use its own again."""
    before = {name: getattr(opt, name) for name in values}
    assign(opt, values)
    try:
        yield
    finally:
        assign(opt, before)
