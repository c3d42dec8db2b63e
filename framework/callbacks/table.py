"""Callback tables: checked when they are given, then run in order."""

import difflib
import inspect
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import optree
import torch

from framework.errors import UsageError, suggestion

HOOKS = {
    "thread_init": (),
    "forward_model_init": ("partition",),
    "forward_model_generator": ("context", "partition"),
    "forward_model_batch_postprocess": ("sample",),
    "onStart": ("state",),
    "onStartEpoch": ("state",),
    "onSample": ("state",),
    "extra_loss": ("agent", "batch"),
    "onUpdate": ("state",),
    "onForward": ("state",),
    "print_intermediate": ("log", "state"),
    "checkpoint_filename": ("state", "err"),
    "tune_lr": ("state",),
    "print": ("log", "state"),
    "onAdditionalTest": ("state",),
    "onEndEpoch": ("state",),
    "onEnd": ("state",),
    "state_dict": (),
    "load_state_dict": ("saved",),
}
_DISTINCT = [hook for hook in HOOKS if hook not in ("print", "extra_loss")]  # helpers have names like those two
_ON_DEVICE = "moyo.on_device"
_SINGLE = ("forward_model_init", "forward_model_generator")


class Callbacks:
    def __init__(self, tables: Any, device: torch.device) -> None:
        self._device = device
        self.hooks: dict[str, list[Callable[..., Any]]] = {name: [] for name in HOOKS}
        self._thread = threading.local()
        self.claimed: dict[int, Any] = {}  # by id, what the generator has made, for train and test
        self.contexts: dict[str, Any] = {}
        self.add(tables)
        if "forward_model_generator" not in self:
            raise UsageError("the callbacks need a forward_model_generator(context, partition)")

    def add(self, table: Any) -> None:
        if isinstance(table, list | tuple):
            for each in table:
                self.add(each)
            return
        entries = _entries(table)
        if ("state_dict" in entries) != ("load_state_dict" in entries):
            raise UsageError("a callback table needs both state_dict and load_state_dict, or neither")
        for name, function in entries.items():
            _check(name, function)
            if name in _SINGLE and name in self:
                raise UsageError(f"two callback tables define {name}, but only one may")
            self.hooks[name].append(function)

    def __contains__(self, name: str) -> bool:
        return bool(self.hooks[name])

    def fire(self, name: str, *arguments: Any) -> list[Any]:
        return [function(*arguments) for function in self.hooks[name]]

    def init_thread(self) -> None:
        """Run `thread_init` unless the calling thread has done so."""
        if not vars(self._thread):
            self._thread.ready = True
            self.fire("thread_init")

    def generator(self, partition: str) -> Callable[[], Any]:
        """A function that makes one forward model of the partition."""
        context = self.contexts[partition] = next(iter(self.fire("forward_model_init", partition)), None)
        generate = self.hooks["forward_model_generator"][0]
        return lambda: generate(context, partition)

    def state_dict(self) -> list[Any]:
        """Checkpoints and messages hold CPU tensors, so those of a device are marked as such."""
        states = self.fire("state_dict")
        if not any(map(_on_device, optree.tree_leaves(states))):
            return states
        return optree.tree_map(lambda leaf: {_ON_DEVICE: leaf} if _on_device(leaf) else leaf, states)

    def load_state_dict(self, saved: list[Any]) -> None:
        loaders = self.hooks["load_state_dict"]
        if len(loaders) != len(saved):
            raise UsageError(
                f"the run was saved with {len(saved)} callback tables that have a state_dict, not {len(loaders)}"
            )
        if any(map(_is_marked, optree.tree_leaves(saved, is_leaf=_is_marked))):
            saved = optree.tree_map(self._unmarked, saved, is_leaf=_is_marked)
        for load, part in zip(loaders, saved, strict=True):
            load(part)

    def _unmarked(self, leaf: Any) -> Any:
        return leaf[_ON_DEVICE].to(self._device) if _is_marked(leaf) else leaf


def _on_device(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and not leaf.is_cpu


def _is_marked(value: Any) -> bool:
    return isinstance(value, dict) and _ON_DEVICE in value


def _entries(table: Any) -> dict[str, Any]:
    if isinstance(table, Mapping):
        entries = dict(table)
    else:
        # An object or a module has helpers too; only a name that looks meant for a callback is held against it.
        names = [name for name in dir(table) if name in HOOKS or _resembles_hook(name)]
        entries = {name: getattr(table, name) for name in names}
        entries = {name: value for name, value in entries.items() if name in HOOKS or inspect.isroutine(value)}
        if not entries:
            raise UsageError(f"{table!r} is not a callback table: it has none of the callbacks' names")
    for name in entries:
        if name not in HOOKS:
            hint = suggestion(str(name), HOOKS) or f"; the callbacks are {', '.join(HOOKS)}"
            raise UsageError(f"unknown callback {name!r}{hint}")
    return {name: function for name, function in entries.items() if function is not None}


def _resembles_hook(name: str) -> bool:
    near = difflib.get_close_matches(name.lower(), [hook.lower() for hook in _DISTINCT], cutoff=0.88)
    return not name.startswith("_") and bool(near or re.match("on[A-Z]", name))


def _check(name: str, function: Any) -> None:
    try:
        inspect.signature(function).bind(*HOOKS[name])
    except TypeError:
        raise UsageError(f"callback {name} must be a function of ({', '.join(HOOKS[name])})") from None
    except ValueError:
        pass  # some built-in functions have no signature to check
