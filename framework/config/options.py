"""`opt`, the flat set of a run's options, and the typed views through which the framework reads it.

The framework only reads it. tasks/resolver.py makes it, and config/settle.py fills in what that has left open.
"""

import json
from collections.abc import Callable, Mapping
from enum import Enum
from numbers import Real
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, Protocol

from forward_models.user_code import Factory
from framework.config.defaults import Data, OpenDefault, Values
from framework.config.experience import DataSetOptions
from framework.config.flags import Group, Trait, flags_of
from framework.errors import suggestion

# A script that has named no data, and asks for one of these, gets the data set of the bare command.
OF_A_DATA_SET = ("datasource", "dataset_dir", "num_planes", "nstep")


class Job(Protocol):
    """What the engine knows of a kind of job."""

    name: str
    data: Data

    def describe(self, opt: "Options") -> str: ...
    def check_data(self, opt: "Options", bundle: Any, data: object) -> None: ...
    def teacher_of(self, opt: "Options") -> str | None: ...
    def open_teacher(self, name: str, agent: Any) -> Any: ...
    def repays_compiling(self, opt: "Options") -> bool: ...


class Origin(NamedTuple):
    """How the values came about."""

    job: Job
    traits: Mapping[str, Trait]
    unchosen: Values  # the values that Moyo has given, as opposed to the user
    blank: frozenset[str]  # the flags that were left at None, and may be filled in
    open_defaults: Mapping[str, OpenDefault]
    use_sample: Callable[["Options"], None] | None = None  # until it is known that the script has data of its own
    use_self_play: Callable[["Options"], None] | None = None  # for an environment that turns out to be a game
    assigned: frozenset[str] = frozenset()  # by the user's code
    unfitted: Values = {}  # a default that a time limit has changed: what it became, and what it was
    is_running: bool = False


class Options(SimpleNamespace):
    """The options of a run, as `parse_options` returns them. Each flag is an attribute, which a callback may change.

    A default that depends on the agent, the environment or the data is None until that is known.
    """

    # A script's flag may have any name and would hide a method, so new helpers are functions of this module.
    __slots__ = ("_origin", "_views", "command_line")

    def __init__(self, origin: Origin, /, **values: Any) -> None:
        super().__init__(**values)
        self.command_line: list[str] | None = None
        self._origin = origin
        self._views: dict[type, Any] = {}

    def __reduce__(self) -> Any:
        return type(self), (self._origin,), vars(self)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in vars(self) and name not in self._origin.assigned:
            self._origin = self._origin._replace(assigned=self._origin.assigned | {name})

    def __getattr__(self, name: str) -> Any:
        if name in OF_A_DATA_SET and self._origin.use_sample:
            self._origin.use_sample(self)
            return getattr(self, name)
        hint = suggestion(name, vars(self))
        if not name.startswith("_") and self._origin.use_sample:
            hint = f"{hint or '.'} For the options of Go, name its records: parse_options(datasource=...)"
        raise AttributeError(f"this run has no option {name!r}{hint}")

    def to_dict(self) -> dict[str, Any]:
        """Return the options as a dict of plain JSON values."""
        return as_json(vars(self))

    def scalars(self) -> dict[str, Any]:
        """The settings whose changes a checkpoint keeps, and workers follow."""
        plain = {name: value for name, value in vars(self).items() if isinstance(value, Real | str | None)}
        return {name: value for name, value in plain.items() if not isinstance(value, Factory)}

    def portable(self) -> dict[str, Any]:
        """`to_dict`, made to mean the same when it is read from another working folder."""
        values = self.to_dict()
        if "datasource" in values and (folder := view(self, DataSetOptions).dataset_dir):
            values["dataset_dir"] = str(Path(folder).expanduser().absolute())
        return values


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=lambda part: part.value if isinstance(part, Enum) else str(part)))


def origin_of(opt: Options) -> Origin:
    return opt._origin


def chosen(opt: Options, name: str) -> bool:
    """Whether the user has set this flag: in any source, by naming a recipe, or by assigning to it."""
    unchosen = opt._origin.unchosen
    return name in opt._origin.assigned or name not in unchosen or getattr(opt, name) != unchosen[name]


def names_with(opt: Options, trait: Trait) -> list[str]:
    return [name for name, traits in opt._origin.traits.items() if trait in traits]


def _read_only(_: object, name: str, value: Any) -> NoReturn:
    raise AttributeError(f"a view cannot set --{name}")


def view(opt: Options, group: type[Group]) -> Group:
    """`opt` as one dataclass of flags, which follows its changes.

    A flag that the job lacks reads as its default, even if the script has one of its own by that name.
    """
    if group not in opt._views:
        flags = flags_of([group])
        hidden = [name for name in names_with(opt, Trait.SCRIPT) if name in flags]
        members: dict[str, Any] = {name: property(lambda _, name=name: flags[name].default) for name in hidden}  # type: ignore[misc]
        members |= {"__reduce__": lambda _: (view, (opt, group)), "__setattr__": _read_only}
        opt._views[group] = object.__new__(type(group.__name__, (group,), members))
        object.__setattr__(opt._views[group], "__dict__", vars(opt))
    return opt._views[group]
