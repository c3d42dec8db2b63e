"""Checks a private operator without running it."""

from typing import Any


def require_arguments(operator: Any, names: str) -> None:
    """They must be its first ones, and any others must be optional."""
    arguments, expected = operator._schema.arguments, names.split()
    known, further = arguments[: len(expected)], arguments[len(expected) :]
    if [each.name for each in known] != expected or not all(each.has_default_value() for each in further):
        raise ImportError(f"{operator} has other arguments in this version of torch")
