"""Where the values of flags come from, besides the command line, and how such layers add up."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from framework.config.flags import ALIASES, Flag, flags_of
from framework.config.options import BUDGETS, PER_COMMAND
from framework.errors import UsageError
from framework.io.run_folder import existing_run, has_begun, named_folder, read_options
from framework.tasks.registry import COMMON, GO, SELF_PLAY, Kind, kind_of
from framework.updates import rule_name

# Giving one flag of such a set replaces the defaults of all of it.
ALTERNATIVES = (BUDGETS, ("tau", "target_interval"))


def merge(flags: Mapping[str, Flag], layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    values = {name: flag.default for name, flag in flags.items()}
    derived: dict[str, Any] = {}
    for layer in layers:
        for names in ALTERNATIVES:
            if any(layer.get(name) for name in names):
                values |= dict.fromkeys(names)
        for name, value in layer.items():
            derived.pop(name, None)
            (derived if callable(value) and name in flags_of(COMMON) else values)[name] = value
    return values | {name: derive(values) for name, derive in derived.items()}


def unalias(values: Mapping[str, Any]) -> dict[str, Any]:
    return {ALIASES.get(name, name).replace("-", "_"): value for name, value in values.items()}


def retyped(saved: Mapping[str, Any], flags: Mapping[str, Flag]) -> dict[str, Any]:
    """JSON lost the tuples and paths. Anything else stays as the run had it."""
    return {
        name: flags[name].convert(value) if name in flags and isinstance(value, list | str) else value
        for name, value in saved.items()
    }


def from_config(path: str | Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return unalias(tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise UsageError(f"--config {path}: {error}") from error


def from_saved_run(asked: Mapping[str, Any]) -> dict[str, Any]:
    if not (asked.get("skip_training") or (asked.get("resume") and has_begun(named_folder(asked.get("out"))))):
        return {}
    saved = read_options(existing_run(asked.get("out")))
    if asked.get("optim") and rule_name(asked["optim"]) != saved["optim"]:
        raise UsageError(f"the run in {asked['out']} uses --optim {saved['optim']}, not {asked['optim']}")
    return {name: value for name, value in saved.items() if name not in PER_COMMAND}


def from_checkpoint(kind: Kind, path: str | None) -> dict[str, Any]:
    """The options that shaped the networks of --init_from. A missing file is reported when it is loaded."""
    if not (path and Path(path).expanduser().exists()):
        return {}
    from framework.io import checkpoints  # it brings in torch

    theirs = checkpoints.load(path, "options")["options"]
    if (kind_of(theirs) in (GO, SELF_PLAY)) != (kind in (GO, SELF_PLAY)):
        return {}
    values = {name: theirs[name] for name in kind.inherited if name in theirs}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
