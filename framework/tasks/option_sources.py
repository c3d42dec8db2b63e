"""Where the values of flags come from, besides the command line, and how such layers add up."""

import shlex
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from forward_models.user_code import names_code
from framework.config.defaults import Values
from framework.config.flags import Flag, Trait, flags_of, flags_with, merged_dict
from framework.config.run import COMMON
from framework.config.stored import ORIGIN, values_of
from framework.errors import UsageError
from framework.io.run_folder import (
    OPTIONS,
    existing_run,
    has_begun,
    named_folder,
    named_path,
    read_options,
    seed_folders,
)
from framework.tasks.registry import stored_task
from framework.tasks.task import Task
from framework.updates import rule_name

UNCHOSEN = "moyo-defaults"  # in a TOML file, the values that were Moyo's own choice
PLACEMENT = ("device", "nGPU")  # a resumed run may move, but a repeat needs them to reach the same bits
_COMMON = flags_of(COMMON)


class Config(NamedTuple):
    """What --config names."""

    values: Values = {}
    unchosen: Values = {}
    run: Task | None = None  # the job, if it is a run folder

    def without_defaults(self) -> "Config":
        values = {name: value for name, value in self.values.items() if (name, value) not in self.unchosen.items()}
        return self._replace(values=values)


def merge(flags: Mapping[str, Flag], layers: Sequence[Values]) -> dict[str, Any]:
    """Each layer beats the one before. A recipe's value may be a function of the others."""
    values = {name: merged_dict(None, flag.default) for name, flag in flags.items()}
    derived: dict[str, Any] = {}
    alternatives = flags_with(flags, Trait.BUDGET), flags_with(flags, Trait.TARGET)
    for layer in layers:
        if "env_kwargs" in layer and values.get("env") not in (None, layer.get("env", values.get("env"))):
            values["env_kwargs"] = {}  # those were another environment's
        for names in alternatives:
            if any(layer.get(name) for name in names):
                values |= dict.fromkeys(names)
        for name, value in layer.items():
            derived.pop(name, None)
            if callable(value) and name in _COMMON:
                derived[name] = value
            else:
                values[name] = merged_dict(values.get(name), value)
    return values | {name: derive(values) for name, derive in derived.items()}


def unalias(values: Values, aliases: Mapping[str, str]) -> dict[str, Any]:
    spellings: dict[str, str] = {}
    for spelling in values:
        name = spelling.replace("-", "_")
        if (other := spellings.setdefault(aliases.get(name, name), spelling)) != spelling:
            raise UsageError(f"{other} and {spelling} are the same flag: give only one")
    return {name: values[spelling] for name, spelling in spellings.items()}


def from_saved(saved: Values, flags: Mapping[str, Flag]) -> dict[str, Any]:
    """What a saved run passes on. JSON lost the tuples and paths; anything else stays as the run had it."""
    unsaved = flags_with(flags, Trait.UNSAVED)
    return {
        name: flags[name].convert(value) if name in flags and isinstance(value, list | str) else value
        for name, value in values_of(saved).items()
        if name not in unsaved
    }


def read_config(name: str | Path | None, aliases: Mapping[str, str]) -> Config:
    if name is None:
        return Config()
    if (path := Path(name).expanduser()).is_dir():
        return _of_run(path)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"--config {name}: {error}") from error
    if "config" in values:
        raise UsageError(f"--config {name}: one such file cannot name another")
    if not isinstance(unchosen := values.pop(UNCHOSEN, {}), dict):
        raise UsageError(f"--config {name}: {UNCHOSEN} must be a table of flags")
    return Config(unalias(values, aliases), unchosen)


def _of_run(folder: Path) -> Config:
    if not (folder / OPTIONS).is_file():
        raise UsageError(f"--config {folder} holds no run: it has no {OPTIONS}")
    saved = read_options(folder)
    if seeds := seed_folders(folder):  # only they have met the data and the spaces
        saved = read_options(seeds[0]) | {name: saved[name] for name in ("seed", "seeds")}
    task = stored_task(saved)
    flags, kept = task.flags(saved["optim"]), settings_in(task.offered(saved["optim"]))
    values = {name: value for name, value in values_of(saved).items() if name in kept or name not in flags}
    if "gamma" in saved[ORIGIN]["unchosen"]:  # it may have been fitted to a time limit that the new run lacks
        values.pop("gamma", None)
    if values.get("recipe") not in task.recipes:  # 0.2.0 gave those of Go to a script's own data too
        values.pop("recipe", None)
    return Config(values, {name: values.get(name) for name in saved[ORIGIN]["unchosen"] if name in values}, task)


def settings_in(flags: Mapping[str, Flag]) -> list[str]:
    """The flags that say what a run is, and not what one command should do with it."""
    return [name for name, spec in flags.items() if Trait.UNSAVED not in spec.traits or name in PLACEMENT]


def saved_run(asked: Values) -> dict[str, Any]:
    if not (asked.get("skip_training") or (asked.get("resume") and has_begun(named_folder(asked.get("out"))))):
        return {}
    saved = read_options(existing_run(asked.get("out")))
    if asked.get("optim") and rule_name(asked["optim"]) != saved["optim"]:
        raise UsageError(f"the run in {asked['out']} uses --optim {saved['optim']}, not {asked['optim']}")
    return saved


def from_checkpoint(task: Task, rule: str, path: str | None) -> dict[str, Any]:
    """The options that shaped the networks of --init_from. A missing file is reported when it is loaded."""
    if not (path and named_path(path).exists() and task.inherited(rule)):
        return {}
    from framework.io import checkpoints  # it brings in torch

    saved = checkpoints.load(path, "options")["options"]
    other = stored_task(saved)
    if other.options_class is not task.options_class:
        return {}
    theirs = other.flags(saved["optim"])
    values = {name: saved[name] for name in task.inherited(rule) if name in theirs and name in saved}
    return from_saved(values, theirs)


def require_named(saved: Values, given: Values, names: Iterable[str]) -> None:
    """Files from someone else must not be able to choose the code that runs here."""
    for name in names:
        if name not in given and names_code(name, value := saved.get(name, "")):
            raise UsageError(
                f"a saved run cannot import code by itself: if you trust it, pass --{name} {shlex.quote(value)}"
            )
