"""Finds the object that a `module:name` flag refers to."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from forward_models.protocol import ForwardModelError

OPENSPIEL = "openspiel:"


class Factory(str):
    """A class or function that a script has given for a flag. As text, it is the name that a command would give."""

    make: Callable[..., Any]

    @classmethod
    def of(cls, make: Callable[..., Any]) -> "Factory":
        named: Any = make.func if isinstance(make, partial) else make
        module = named.__module__
        if module == "__main__" and (script := getattr(sys.modules[module], "__file__", None)):
            module = Path(script).stem
        name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
        # Its bare name would bring another environment, without the arguments.
        factory = cls(f"{module}:{name}{'_with_arguments' if isinstance(make, partial) else ''}")
        factory.make = make
        return factory


def names_code(flag: str, value: str | None) -> bool:
    """Whether this value of the flag makes us import a module."""
    return ":" in (value or "") and not (flag == "game" and str(value).startswith(OPENSPIEL))


def may_be_same_game(one: str | None, other: str | None) -> bool:
    """For two values of --game. The user's own game may have moved to another module."""
    return one == other or (names_code("game", one) and names_code("game", other))


def import_module(name: str, flag: str) -> Any:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ForwardModelError(f"{flag}: {name!r} is not a module name; write it as in an import statement")
    # `python -m` searches the working folder; the `moyo` command should find the same modules.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        raise ForwardModelError(f"{flag}: no module {name!r} here or on the Python path") from None


def import_named(reference: str, flag: str, *arguments: str) -> Any:
    """A function that takes `arguments`."""
    module, _, name = reference.partition(":")
    found = getattr(import_module(module, flag), name, None)
    if not callable(found):
        raise ForwardModelError(f"{flag}: module {module!r} has no function {name!r}")
    try:
        inspect.signature(found).bind(*arguments)
    except TypeError:
        raise ForwardModelError(f"{flag}: {reference} must be a function of ({', '.join(arguments)})") from None
    return found
