"""Sorts run folders into experiments: runs that differ only in their seed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from framework.config.stored import values_of
from framework.errors import UsageError
from framework.io.run_folder import read_options

# They say where and how a run was made, and not what it is.
INCIDENTAL = {"seed", "seeds", "out", "resume", "config", "progress", "tracker", "nthread", "nprocess", "device"}
INCIDENTAL |= {"checkpoint_seconds", "keep_every", "intermediate_step", "dataset_dir", "worker_timeout"}
FIRST = ("env", "optim", "recipe", "model_name")  # which bring defaults of their own
LABEL_OPTIONS = 3


def groups_of(folders: list[Path]) -> dict[str, list[Path]]:
    """By a label that names the options in which they differ or, failing that, their folder."""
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
    names = _differing([settings for settings, _ in groups])
    labels = [", ".join(f"{name}={settings[name]}" for name in names if name in settings) for settings, _ in groups]
    found: dict[str, list[Path]] = {}
    for label, (_, runs) in zip(labels, groups, strict=True):
        members = list(runs.values())
        if not label or labels.count(label) > 1:
            label = f"{_place(members)} {label}".strip()
        found[label if label not in found else f"{label} ({members[0]})"] = members
    return found


def _place(folders: list[Path]) -> str:
    parent, *others = {folder.parent for folder in folders}
    return str(parent if folders[1:] and not others and folders[0].name.startswith("seed-") else folders[0])


def _differing(experiments: list[dict[str, Any]]) -> list[str]:
    """All of them if they are few, and else those that it takes to tell the experiments apart."""
    every = dict.fromkeys([*FIRST, *(name for settings in experiments for name in settings)])
    names = [name for name in every if len({repr(each[name]) for each in experiments if name in each}) > 1]
    if len(names) <= LABEL_OPTIONS:
        return names

    def kinds(names: list[str]) -> int:
        return len({repr([settings.get(name) for name in names]) for settings in experiments})

    needed: list[str] = []
    for name in names:
        needed += [name] if kinds([*needed, name]) > kinds(needed) else []
    return needed
