"""Sorts run folders into experiments: runs that differ only in their seed."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from framework.config.stored import values_of
from framework.errors import UsageError
from framework.io.run_folder import METRICS, read_options

# They say where and how a run was made, and not what it is.
INCIDENTAL = {"seed", "seeds", "out", "resume", "config", "progress", "tracker", "nthread", "nprocess", "device"}
INCIDENTAL |= {"checkpoint_seconds", "keep_every", "intermediate_step", "dataset_dir", "worker_timeout", "quiet"}
FIRST = ("env", "optim", "recipe", "model_name")  # which bring defaults of their own
LABEL_OPTIONS = 3


class Experiment(NamedTuple):
    settings: dict[str, Any]
    folders: list[Path]


def runs_in(names: Iterable[str]) -> list[Path]:
    """The runs with a finished epoch in these folders, at any depth."""
    found: dict[Path, Path] = {}
    for folder in (Path(name).expanduser() for name in names):
        runs = sorted(path.parent for path in folder.rglob(METRICS) if path.is_file())
        if not runs:
            raise UsageError(f"{folder} is not a run folder with a finished epoch, and holds none")
        for run in runs:
            found.setdefault(run.resolve(), run)
    return list(found.values())


def experiments_of(folders: list[Path]) -> list[Experiment]:
    groups: list[tuple[dict[str, Any], dict[Any, Path]]] = []
    for folder in folders:
        options: dict[str, Any] = {}
        with suppress(OSError, UsageError):
            options = values_of(read_options(folder))
        seed, settings = options.get("seed"), {name: x for name, x in options.items() if name not in INCIDENTAL}
        # One seed twice means that something else has changed, such as the script.
        runs = next((runs for theirs, runs in groups if theirs == settings and seed not in runs), None)
        if runs is None:
            groups.append((settings, runs := {}))
        runs[seed] = folder
    return [Experiment(settings, list(runs.values())) for settings, runs in groups]


def groups_of(folders: list[Path]) -> dict[str, list[Path]]:
    """By a label that names the options in which they differ or, failing that, their folder."""
    groups = experiments_of(folders)
    names = _telling([settings for settings, _ in groups])
    labels = [", ".join(f"{name}={settings[name]}" for name in names if name in settings) for settings, _ in groups]
    found: dict[str, list[Path]] = {}
    for label, (_, members) in zip(labels, groups, strict=True):
        if not label or labels.count(label) > 1:
            label = f"{place_of(members)} {label}".strip()
        found[label if label not in found else f"{label} ({members[0]})"] = members
    return found


def place_of(folders: list[Path]) -> str:
    parent, *others = {folder.parent for folder in folders}
    return str(parent if folders[1:] and not others and folders[0].name.startswith("seed-") else folders[0])


def differing(experiments: list[dict[str, Any]]) -> list[str]:
    every = dict.fromkeys([*FIRST, *(name for settings in experiments for name in settings)])
    return [name for name in every if len({repr(each[name]) for each in experiments if name in each}) > 1]


def _telling(experiments: list[dict[str, Any]]) -> list[str]:
    """All of them if they are few, and else those that it takes to tell the experiments apart."""
    names = differing(experiments)
    if len(names) <= LABEL_OPTIONS:
        return names

    def kinds(names: list[str]) -> int:
        return len({repr([settings.get(name) for name in names]) for settings in experiments})

    needed: list[str] = []
    for name in names:
        needed += [name] if kinds([*needed, name]) > kinds(needed) else []
    return needed
