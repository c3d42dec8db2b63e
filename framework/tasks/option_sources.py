"""Where the values of flags come from, besides the command line, and how such layers add up."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from framework.config.flags import ALIASES, Flag, Trait, flags_of, flags_with
from framework.config.run import COMMON
from framework.errors import UsageError
from framework.io.run_folder import existing_run, has_begun, named_folder, named_path, read_options
from framework.tasks.registry import task_for
from framework.tasks.task import Task
from framework.updates import rule_name


def merge(flags: Mapping[str, Flag], layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    values = {name: flag.default for name, flag in flags.items()}
    derived: dict[str, Any] = {}
    for layer in layers:
        for names in (flags_with(flags, Trait.BUDGET), flags_with(flags, Trait.TARGET)):
            if any(layer.get(name) for name in names):
                values |= dict.fromkeys(names)
        for name, value in layer.items():
            derived.pop(name, None)
            (derived if callable(value) and name in flags_of(COMMON) else values)[name] = value
    return values | {name: derive(values) for name, derive in derived.items()}


def unalias(values: Mapping[str, Any]) -> dict[str, Any]:
    return {ALIASES.get(name, name).replace("-", "_"): value for name, value in values.items()}


def from_saved(saved: Mapping[str, Any], flags: Mapping[str, Flag]) -> dict[str, Any]:
    """What a saved run passes on. JSON lost the tuples and paths; anything else stays as the run had it."""
    return {
        name: flags[name].convert(value) if name in flags and isinstance(value, list | str) else value
        for name, value in saved.items()
        if name not in flags_with(flags, Trait.UNSAVED)
    }


def from_config(path: str | Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return unalias(tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise UsageError(f"--config {path}: {error}") from error


def saved_run(asked: Mapping[str, Any]) -> dict[str, Any]:
    if not (asked.get("skip_training") or (asked.get("resume") and has_begun(named_folder(asked.get("out"))))):
        return {}
    saved = read_options(existing_run(asked.get("out")))
    if asked.get("optim") and rule_name(asked["optim"]) != saved["optim"]:
        raise UsageError(f"the run in {asked['out']} uses --optim {saved['optim']}, not {asked['optim']}")
    return saved


def from_checkpoint(task: Task, rule: str, path: str | None) -> dict[str, Any]:
    """The options that shaped the networks of --init_from. A missing file is reported when it is loaded."""
    if not (path and named_path(path).exists()):
        return {}
    from framework.io import checkpoints  # it brings in torch

    saved = checkpoints.load(path, "options", optional=["script_flags"])
    theirs, scripts = saved["options"], saved.get("script_flags", flags_with(task.flags(rule), Trait.YIELDS))
    if task_for(theirs).options_class is not task.options_class:
        return {}
    values = {name: theirs[name] for name in task.inherited(rule) if name in theirs and name not in scripts}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
