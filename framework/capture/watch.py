"""The Python state that a function can reach, which a replay would neither read nor write.

It is found as the function would find it: from closures, globals and attributes, by the names in the user's code.
"""

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bundles.private.recording import GLOBAL_HOOKS, MODULE_REGISTERS, gradient_hooks
from framework.capture.hooks import Uncapturable

# Their code keeps no state of its own within an update, or says so through the hooks.
KNOWN = ["torch", "bundles", "optree", "einops", "numpy", "math", "builtins", "types", "typing", "abc", "argparse"]
KNOWN += ["functools", "itertools", "operator", "collections", "contextlib", "dataclasses", "copy", "warnings"]
KNOWN += [f"framework.{name}" for name in ("agent", "updates", "acting", "learning", "capture", "config")]
IMPURE = ("random", "numpy.random", "time", "datetime", "os", "secrets")
STATEFUL = ("torch.optim", "torch.utils", "torch.amp")  # their objects change in ways that no name in the code shows
MAX_ENTRIES = 20_000
_VALUES = (int, float, complex, str, bytes, type(None), range, slice, Enum, PurePath, np.generic, np.dtype, np.ufunc)
_VALUES += (torch.dtype, torch.device, torch.memory_format)  # type: ignore[assignment]


def _within(module: str | None, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _names_in(code: CodeType) -> set[str]:
    names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}  # text, for getattr
    return names.union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and isinstance(old, int | float | str) and old == new)


class Watch:
    """`opaque` objects are not looked into. Of the `options`, it watches those that can change in place."""

    def __init__(self, roots: Iterable[Any], opaque: Iterable[Any], options: dict[str, Any]) -> None:
        self.has_users_code = False
        self._seen = {id(each): each for each in opaque}
        self._names = {"forward", "__call__", "__getattr__", "__getitem__", "act", "choose", "backward"}
        self._entries: dict[tuple[int, Any], tuple[Any, Any, Any]] = {}  # a dict, a key, and the value there
        self._whole: list[tuple[dict[Any, Any], dict[Any, Any], str]] = []
        self._others: list[tuple[Callable[[], tuple[Any, ...]], tuple[Any, ...], Callable[..., object], str]] = []
        self._objects: list[Any] = []
        self._queue = deque((root, "") for root in (*roots, *GLOBAL_HOOKS))
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for each in self._objects:  # again, since more code has brought more names
                self._attributes(each)
            for name in self._names & options.keys():
                if not isinstance(options[name], _VALUES):
                    self._entry(options, name)
        self._holders, self._keys, self._values = ([each[n] for each in self._entries.values()] for n in range(3))
        self._dicts, self._lengths = [each[0] for each in self._whole], [len(each[1]) for each in self._whole]

    def holds(self) -> bool:
        """Whether all is as it was. This runs before every replay."""
        same = all(map(operator.is_, map(dict.get, self._holders, self._keys), self._values))
        return self._reshaped() is None if same else self.changed() is None

    def changed(self) -> str | None:
        """The name of something that has changed."""
        changed = (str(key) for holder, key, value in self._entries.values() if not same(value, holder.get(key)))
        return next(changed, None) or self._reshaped()

    def _reshaped(self) -> str | None:
        if list(map(len, self._dicts)) != self._lengths:
            return next(name for now, then, name in self._whole if len(now) != len(then))
        for read, then, _, name in self._others:
            if len(now := read()) != len(then) or not all(map(same, then, now)):
                return name
        return None

    def restore(self) -> None:
        for grown, before, _ in self._whole:
            for key in grown.keys() - before.keys():
                del grown[key]
        for holder, key, value in self._entries.values():
            if holder.get(key) is not value:
                holder[key] = value
        for read, then, write, _ in self._others:
            if len(now := read()) != len(then) or not all(map(same, then, now)):
                write(then)

    def _entry(self, holder: dict[Any, Any], key: Any) -> None:
        if (id(holder), key) not in self._entries:
            self._entries[id(holder), key] = holder, key, holder.get(key)
            self._queue.append((holder.get(key), str(key)))

    def _other(self, read: Callable[[], tuple[Any, ...]], write: Callable[..., object], name: str) -> None:
        self._others.append((read, read(), write, name))
        self._queue.extend((each, name) for each in read())

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, _VALUES) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) + len(self._entries) + len(self._queue) > MAX_ENTRIES:
            raise Uncapturable("it can reach too much Python state to track")
        if isinstance(value, Tensor):
            self._queue.extend((hook, name) for hook in gradient_hooks(value))
        elif isinstance(value, tuple | frozenset):
            self._queue.extend((each, name) for each in value)
        elif isinstance(value, dict):
            self._whole.append((value, dict(value), name))
            for key in value:
                self._entry(value, key)
        elif isinstance(value, list | set | deque):
            self._other(partial(tuple, value), partial(_refill, value), name)
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType | BuiltinFunctionType):
            self._queue += [(value.__self__, name), (getattr(value, "__func__", None), name)]
        elif isinstance(value, partial):
            self._queue.append(((value.func, *value.args, *value.keywords.values()), name))
        elif isinstance(value, property | staticmethod | classmethod):
            self._queue.append((value.fget if isinstance(value, property) else value.__func__, name))
        else:
            self._object(value, name)

    def _function(self, function: FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if _within(function.__globals__.get("__name__"), KNOWN):  # it may be a decorator's wrapper
            self._queue.append((getattr(function, "__wrapped__", None), function.__name__))
            return
        self.has_users_code = True
        self._names |= (names := _names_in(function.__code__))
        if "print" in function.__code__.co_names:
            raise Uncapturable(f"{function.__name__} prints")
        for name in names & function.__globals__.keys():
            self._entry(function.__globals__, name)
        for name, cell in cells:
            self._other(partial(_contents, cell), partial(_refill, cell), name)
        self._queue += [(function.__defaults__, function.__name__), (function.__kwdefaults__, function.__name__)]

    def _object(self, value: Any, name: str) -> None:
        kind = value if isinstance(value, type) else type(value)
        home = value.__name__ if isinstance(value, ModuleType) else kind.__module__.lstrip("_")
        if _within(home, IMPURE) and home != "os.path":
            raise Uncapturable(f"it uses Python's {home}")
        has_state = _within(home, STATEFUL) or isinstance(value, Iterator | torch.Generator)
        if has_state and not isinstance(value, type | ModuleType):
            raise Uncapturable(f"it uses {name}, a {kind.__name__}, whose changes cannot be seen")
        if isinstance(value, ModuleType) and (_within(home, KNOWN) or home == "framework"):
            self._objects += [value] * (home == "numpy")
            return
        if not hasattr(value, "__dict__") and not _within(home, ("typing", "torch", "operator")):
            raise Uncapturable(f"it uses {name}, a {kind.__name__}, whose changes cannot be seen")
        if not isinstance(value, type):
            self._queue.append((kind, name))
        if hasattr(value, "__dict__") and id(vars(value)) not in self._seen:
            self._objects.append(value)
            if not isinstance(value, type | ModuleType):
                self._whole.append((vars(value), dict(vars(value)), f"an attribute of {kind.__name__}"))

    def _attributes(self, value: Any) -> None:
        if isinstance(value, type):
            for kind in (each for each in value.__mro__ if not _within(each.__module__.lstrip("_"), KNOWN)):
                for name in self._names & vars(kind).keys():
                    if (id(kind), name) not in self._seen:
                        self._seen[id(kind), name] = kind  # type: ignore[index]
                        self._other(partial(_class_attribute, kind, name), partial(_set, kind, name), name)
            return
        held = vars(value)
        if value is sys.modules["numpy"]:
            self._queue += [(np.random, "")] * ("random" in self._names and id(np.random) not in self._seen)
            return
        names = self._names & held.keys()
        if isinstance(value, nn.Module):
            names |= {name for name in held if not name.startswith("_")}
            registers = ((held[name], name) for name in MODULE_REGISTERS if name in held)
            self._queue += [pair for pair in registers if id(pair[0]) not in self._seen]
        for name in names:
            self._entry(held, name)


def _contents(cell: CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # not yet assigned
        return ()


def _class_attribute(kind: type, name: str) -> tuple[Any, ...]:
    return (vars(kind).get(name),)


def _set(kind: type, name: str, then: tuple[Any, ...]) -> None:
    setattr(kind, name, *then)


def _refill(holder: Any, then: tuple[Any, ...]) -> None:
    if isinstance(holder, CellType):
        holder.cell_contents = then[0] if then else None
    else:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(then)
