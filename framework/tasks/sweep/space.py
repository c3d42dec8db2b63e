"""The values that a sweep may try, and the flags that give them to a run."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from framework.config.flags import NONE, aliases_of
from framework.errors import UsageError, suggestion
from framework.tasks.option_sources import unalias

FORM = 'a list of values, or a range such as {"low": 0.0001, "high": 0.01, "log": true}'


def read_space(given: str) -> dict[str, Any]:
    try:
        if given.lstrip().startswith("{"):
            return json.loads(given)
        return tomllib.loads(Path(given).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"--space {given}: {error}") from error


def distributions(space: Mapping[str, Any], flags: Mapping[str, Any], keep: tuple[str, ...]) -> dict[str, Any]:
    """`flags` has the names that the job takes, with the values that they have without the search."""
    space, kept = unalias(space, aliases_of(flags)), unalias(dict.fromkeys(keep), aliases_of(flags))
    for name in space:
        if name not in flags or name in ("seed", "optim"):
            raise UsageError(
                f"--space: {name!r} is no flag that this job can search{suggestion(name, flags.keys() - {name})}"
            )
    for name in kept:
        if name not in space:
            raise UsageError(f"--keep {name}: the space has only {', '.join(space)}")
    if not space.keys() - kept.keys():
        raise UsageError("there is nothing to search: give a --space")
    return {name: _distribution(name, values, flags[name]) for name, values in space.items() if name not in kept}


def _distribution(name: str, values: Any, given: Any) -> BaseDistribution:
    """Optuna stores only plain choices, so they go as JSON."""
    try:
        if isinstance(values, list):
            return CategoricalDistribution([json.dumps(value) for value in values])
        is_whole = type(values["low"]) is type(values["high"]) is int and not isinstance(given, float)
        return IntDistribution(**values) if is_whole else FloatDistribution(**values)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"--space: {name} must be {FORM} ({error})") from None


def settings_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """From a trial's parameters, in which only a choice is text."""
    return {name: json.loads(value) if isinstance(value, str) else value for name, value in params.items()}


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif isinstance(value, list):
            words.append(f"--{name}={','.join(map(str, value))}")
        elif isinstance(value, dict):
            words.append(f"--{name}={json.dumps(value)}")
        else:
            words.append(f"--{name}={NONE if value is None else value}")
    return words
