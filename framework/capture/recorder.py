"""Runs a function once, notes every operator down to those of the backward pass, and undoes its writes."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import optree
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from bundles.private.recording import READ_SCALAR, TorchDispatchMode, without_torch_function
from framework.capture import operators
from framework.capture.generators import GeneratorCalls
from framework.capture.graph import Layout, Line, Name, line, names_in
from framework.capture.hooks import CURRENT, Uncapturable

READS_A_VALUE = "it reads the value of a tensor in Python, as item(), numpy() and `if` do"
FLOATS = float, np.floating
aten = torch.ops.aten


class Draw(NamedTuple):
    """Random numbers come from torch's own generator, in eager order, so a checkpoint holds their state."""

    make: Callable[[], Tensor]
    name: Name


class Call(NamedTuple):
    function: Callable[..., object]
    arguments: Any  # a tree, with names for its tensors


@dataclass
class Segment:
    draws: list[Draw] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    then: Call | None = None


@dataclass
class Recording:
    segments: list[Segment] = field(default_factory=lambda: [Segment()])
    layouts: dict[Name, Layout] = field(default_factory=dict)
    arguments: list[Name | None] = field(default_factory=list)  # by leaf
    state: dict[Name, Tensor] = field(default_factory=dict)  # weights, and all else that outlives the call
    settings: dict[Name, Callable[[], float]] = field(default_factory=dict)
    formulas: list[Line] = field(default_factory=list)  # the lines that depend on settings alone
    assumed: dict[Name, Any] = field(default_factory=dict)  # values of those, on which Python has branched
    result: Any = None  # a tree, with names for its tensors


class _Methods(TorchFunctionMode):
    """For what never reaches an operator, or reaches it as a plain number."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        name, named, recorder = getattr(function, "__name__", ""), named or {}, CURRENT.recorder
        if recorder and name in ("numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "__repr__"):
            recorder.refuse(READS_A_VALUE)
        if recorder and name == "__set__" and function.__self__.__name__ == "data":
            recorder.refuse("it assigns to a tensor's .data, where copy_ would do")
        if recorder and name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            listed = optree.tree_leaves(
                [each for each in (*arguments, *named.values()) if isinstance(each, list | tuple)]
            )
            if any(isinstance(each, Tensor) for each in listed):
                recorder.refuse(f"it gives torch.{name} a list of tensors or options, where torch.stack would do")
        if recorder and name in ("__float__", "__int__", "__index__"):  # as torch.Tensor([x]) asks
            recorder.assume(arguments[0])
        if recorder and function is Tensor.__bool__:  # so that a setting may change for as long as it is not 0
            return (arguments[0] != 0).item()
        if name in ("add", "add_", "sub", "sub_") and isinstance(named.get("alpha"), Tensor) and len(arguments) == 2:
            return function(arguments[0], arguments[1] * named["alpha"])
        return function(*arguments, **named)


class Recorder(TorchDispatchMode):
    def __init__(self, options: dict[str, Any], device: torch.device) -> None:
        super().__init__()
        self.found, self._options, self._device = Recording(), options, device
        self._names, self._storages = WeakIdKeyDictionary(), WeakIdKeyDictionary()  # the latter of what it has made
        self._made: dict[Name, int] = {}  # in which segment
        self._bases: dict[Name, Name] = {}  # of views
        self._of_settings: set[Name] = set()
        self._before: dict[Name, Tensor] = {}  # of the state that was written to
        self._floats = {name: value for name, value in options.items() if isinstance(value, FLOATS)}
        self._refusal: Uncapturable | None = None
        self._paused = self._has_drawn = False

    def record(self, function: Callable[..., Any], leaves: Sequence[Any], structure: Any) -> Recording:
        copies = [_copy(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.found.arguments = [self._add(each) if isinstance(each, Tensor) else None for each in copies]
        stand_ins = {name: self.add_setting(partial(self._options.get, name)) for name in self._floats}
        options, devices = dict(self._options), [] if self._device.type == "cpu" else [self._device]
        generators = GeneratorCalls(lambda: self._paused)
        try:
            with torch.random.fork_rng(devices, device_type=self._device.type if devices else "cuda"):
                CURRENT.recorder = self
                self._options.update(stand_ins)
                expected = dict(self._options)
                with torch.compiler.set_stance("force_eager"), _Methods(), self, generators.watched():
                    result = function(*structure.unflatten(copies))
            if objection := generators.objection(self._has_drawn):
                self.refuse(objection)
            if any(value is not expected.get(name) for name, value in self._options.items()):
                self.refuse("it sets an option")
            self.found.result = self._named(result)
            del result
        finally:
            CURRENT.recorder = None
            self._options.update(options)
            for name, before in self._before.items():
                self.found.state[name].detach().copy_(before)
        self._check()
        return self.found

    def _check(self) -> None:
        if self._refusal:  # which the function has caught
            raise self._refusal
        for last_try in (False, True):
            if not any(name in self._made for name in self._names.values()):
                break
            if last_try:
                self.refuse("it keeps a tensor or a gradient from one call to the next")
            gc.collect()
        memory = [tensor.untyped_storage().data_ptr() for tensor in self.found.state.values()]
        if any(memory.count(self.found.state[name].untyped_storage().data_ptr()) > 1 for name in self._before):
            self.refuse("it writes to a tensor that shares its memory with another")

    def refuse(self, reason: str) -> NoReturn:
        self._refusal = self._refusal or Uncapturable(reason)
        raise self._refusal

    @contextmanager
    def paused(self) -> Iterator[None]:
        was, recorder, stand_ins = self._paused, CURRENT.recorder, {name: self._options[name] for name in self._floats}
        self._paused, CURRENT.recorder = True, None
        self._options.update(self._floats)
        try:
            yield
        finally:
            self._paused, CURRENT.recorder = was, recorder
            self._options.update(stand_ins)

    def add_setting(self, read: Callable[[], Any]) -> Tensor:
        with self.paused():
            tensor = torch.tensor(read(), dtype=torch.float32, device=self._device)
        self.found.settings[name := self._name(tensor)] = read
        self._of_settings.add(name)
        return tensor

    def assume(self, tensor: Tensor) -> Any:
        """Python reads this value, so a replay holds only while it stays the same."""
        if (name := self._names.get(tensor)) not in self._of_settings:
            self.refuse(READS_A_VALUE)
        with self.paused():
            return self.found.assumed.setdefault(name, tensor.item())

    def add_call(self, function: Callable[..., object], arguments: Any) -> None:
        self.found.segments[-1].then = Call(function, self._named(arguments))
        self.found.segments.append(Segment())

    def _add(self, tensor: Tensor) -> Name:
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided:
            self.refuse(f"it uses a {'sparse tensor' if tensor.layout != torch.strided else type(tensor).__name__}")
        name = self._names[tensor] = Name(f"t{len(self.found.layouts)}")
        self.found.layouts[name] = Layout.of(tensor)
        return name

    def _name(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._name(each) for each in value]
        if not isinstance(value, Tensor):
            return value
        if value not in self._names:
            self.found.state[self._add(value)] = value
            if value.untyped_storage() in self._storages:
                self.refuse("it makes a tensor without a torch operator")
        return self._names[value]

    def _named(self, tree: Any) -> Any:
        return optree.tree_map(self._name, tree)

    def _name_new(self, value: Any, base: Name | None) -> Any:
        """None for a tensor that has a name already, as the result of an operator that works in place has."""
        if isinstance(value, list | tuple):
            return [self._name_new(each, base) for each in value]
        if not isinstance(value, Tensor) or value in self._names:
            return None
        self._made[name := self._add(value)] = len(self.found.segments)
        if base:
            self._bases[name] = base
        else:
            self._storages[value.untyped_storage()] = True
        return name

    def _note_write(self, name: Name) -> None:
        while True:
            if self._made.get(name, len(self.found.segments)) < len(self.found.segments):
                self.refuse("it changes a tensor in place that it made before an optimizer's step")
            if name not in self._bases:
                break
            name = self._bases[name]
        if name in self._of_settings:
            self.refuse("it changes an option in place")
        if name in self.found.state and name not in self._before:
            self._before[name] = self.found.state[name].detach().clone()

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        if self._paused or operator.namespace == "profiler":
            return operator(*arguments, **named)
        with without_torch_function():
            return self._dispatch(
                aten.clone.default if operator is aten.lift_fresh.default else operator, arguments, named
            )

    def _dispatch(self, operator: Any, arguments: Any, named: dict[str, Any]) -> Any:
        given, given_by_key = self._name(arguments), {key: self._name(value) for key, value in named.items()}
        reads, segment = names_in([given, list(given_by_key.values())]), self.found.segments[-1]
        of_settings = bool(reads) and self._of_settings.issuperset(reads)
        if operator is READ_SCALAR:
            return self.assume(arguments[0])
        if operators.reads_values(operator):
            self.refuse(READS_A_VALUE)
        if operators.shape_follows_values(operator, arguments):
            self.refuse(f"the shape of {operator.overloadpacket.__name__}'s result depends on the values of a tensor")
        for name in names_in(operators.written(operator, given, given_by_key)):
            self._note_write(name)
        if any(isinstance(each, torch.Generator) for each in (*arguments, *named.values())):
            self.refuse("it draws from a torch.Generator of its own")
        self._has_drawn |= operators.is_random(operator)
        result = operator(*arguments, **named)
        if draw := operators.as_draw(operator, arguments, named):
            segment.draws.append(Draw(draw, noise := self._add(torch.empty_like(result))))
            copy: tuple[Any, Any] = (
                (aten.copy_.default, [given[0], noise]) if result in self._names else (aten.clone.default, [noise])
            )
            segment.lines.append(line(*copy, {}, self._name_new(result, None)))
            return result
        made = line(operator, given, given_by_key, self._name_new(result, reads[0] if operator.is_view else None))
        segment.lines.append(made)
        if of_settings and not given_by_key.get("device") and not operators.is_random(operator):
            self._of_settings.update(made.makes)
            self.found.formulas.append(made)
        return result


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
