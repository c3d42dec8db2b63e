"""Decides, for each call of a function, between replaying it, recording it anew and running it eagerly."""

import hashlib
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack, suppress
from itertools import chain, repeat
from operator import attrgetter, is_
from typing import Any, NamedTuple

import optree
import torch
from torch import Tensor, nn
from tqdm import tqdm

from bundles import Bundle
from bundles.blueprints import blueprint
from bundles.fast_paths import tensors
from bundles.modules import has_lazy
from bundles.private.recording import gradient_and_hooks
from framework.capture import backends
from framework.capture.graph import Graph, Layout, Typed
from framework.capture.history import History
from framework.capture.hooks import Uncapturable
from framework.capture.program import Program, Run
from framework.capture.recorder import FLOATS, Recorder
from framework.capture.watch import Watch, same
from framework.comm.ranks import own_rank, say
from framework.config.options import Options
from framework.io import clock
from framework.io.terminal import shows_progress

MAX_SHAPES = 4  # of a function's arguments that are compiled
SIGHTINGS = 3  # before a shape other than the first is; a last, smaller batch may never come again
MAX_COUNTED = 64  # shapes
MAX_FORMS = 4  # graphs for one shape, which differ by the branches that were taken
MAX_STREAK = 8  # calls in a row that each need a new recording
_RECORDING = threading.Lock()  # it borrows the random generators, which threads share
_NEEDS_GRADIENT = attrgetter("requires_grad")


class _Replay(NamedTuple):
    """A program, and what must not change for it to stay right."""

    program: Program
    watch: Watch
    context: Hashable
    options: dict[str, Any]
    weights: list[Tensor]
    addresses: list[int]
    trained: list[bool]


class Replays:
    """`context()` sums up whatever else decides the path that the framework's own code takes."""

    def __init__(
        self, bundle: Bundle, opt: Options, device: torch.device, context: Callable[[], Hashable], history: History
    ) -> None:
        self._bundle, self._opt, self._options, self._device, self._context = bundle, opt, vars(opt), device, context
        self._history, self._explain = history, history.explain
        self._replays: dict[Hashable, _Replay] = {}
        self._loaded: dict[str, Run] = {}
        self._streaks: dict[str, int] = {}
        self.expected: dict[str, tuple[Callable[..., Any], Any, Any]] = {}  # a function, its owner and arguments

    def watch(self, *roots: Any, without: Iterable[nn.Module] = ()) -> Watch:
        bundle = self._bundle
        constant = [self._opt, self._options, bundle.metrics, *map(blueprint, bundle.models.values())]
        return Watch([bundle, *roots], [*constant, bundle.gradient_modifier, *without], self._options)

    def call(self, name: str, function: Callable[..., Any], owner: Any, *arguments: Any) -> Any:
        leaves, structure = optree.tree_flatten(arguments)
        key = name, id(function), structure, *[(x.shape, x.dtype) if type(x) is Tensor else repr(x) for x in leaves]
        if any(getattr(leaf, "requires_grad", False) for leaf in leaves):
            self._explain(name, "its batch needs a gradient")
            return function(owner, *arguments)
        replay = self._replays.get(key)
        if replay and self._holds(replay):
            self._streaks[name] = 0
        elif not (replay := self._prepare(key, function, owner, leaves)):
            return function(owner, *arguments)
        if self._needs_autograd(name, replay.weights):
            return function(owner, *arguments)
        return replay.program(leaves)

    def _needs_autograd(self, name: str, weights: list[Tensor]) -> bool:
        """For a gradient that a callback has left, which counts too, or for a hook."""
        found = list(map(gradient_and_hooks, weights))
        if all(map(is_, chain.from_iterable(found), repeat(None))):
            return False
        if hooked := any(before or after for _, before, after in found):
            self._explain(name, "a weight has a gradient hook")
        return hooked or any(gradient is not None for gradient, *_ in found)

    def _holds(self, replay: _Replay) -> bool:
        now, then = self._options, replay.options
        if len(now) != len(then) or not all(map(is_, now.values(), then.values())):
            if not all(_is_harmless(then.get(name), value) for name, value in now.items()):
                return False
            replay.options.update(self._options)
        return (
            replay.watch.holds()
            and replay.context == self._context()
            and replay.addresses == list(map(Tensor.data_ptr, replay.weights))
            and replay.trained == list(map(_NEEDS_GRADIENT, replay.weights))
            and replay.program.follow_settings()
        )

    def _prepare(self, key: Any, function: Callable[..., Any], owner: Any, leaves: list[Any]) -> _Replay | None:
        name, _, structure, *described = key
        self._replays.pop(key, None)
        self.expected.pop(name, None)
        shape = hashlib.sha256(repr((structure.paths(), described)).encode()).hexdigest()[:16]
        if self._has_no_room(name, shape):
            self._explain(name, "its batches come in too many shapes; only those of the first few are compiled")
            return None
        if has_lazy(self._bundle) or self._needs_autograd(name, list(self._bundle.parameters())):
            return None
        if not self._admits(name, shape):
            return None
        try:
            self._streaks[name] = self._streaks.get(name, 0) + 1
            if self._streaks[name] > MAX_STREAK:
                raise Uncapturable("the Python state that it reads keeps changing")
            with clock.stopped():
                replay = self._record(function, owner, leaves, structure)
                if replay.program.digest not in (forms := self._history.forms[name][shape]):
                    if len(forms) == MAX_FORMS:
                        raise Uncapturable("it depends on a number in Python that keeps changing")
                    forms.append(replay.program.digest)
                self._compile(name, replay.program)
        except Uncapturable as refusal:
            self._history.eager[name] = str(refusal)
            self._explain(name, str(refusal))
            return None
        self._replays[key] = replay
        return replay

    def _has_no_room(self, name: str, shape: str) -> bool:
        forms = self._history.forms.get(name, {})
        return shape not in forms and (
            len(forms) == MAX_SHAPES or len(self._history.sightings.get(name, ())) == MAX_COUNTED
        )

    def _admits(self, name: str, shape: str) -> bool:
        forms, sightings = self._history.forms.setdefault(name, {}), self._history.sightings.setdefault(name, {})
        if shape not in forms:
            sightings[shape] = sightings.get(shape, 0) + 1
            if forms and sightings[shape] < SIGHTINGS:
                return False
            forms[shape] = []
        return True

    def _record(self, function: Callable[..., Any], owner: Any, leaves: list[Any], structure: Any) -> _Replay:
        if odd := [x for x in leaves if not isinstance(x, Tensor | int | float | str)]:
            raise Uncapturable(f"its batch holds a {type(odd[0]).__name__}")
        watch, weights = self.watch(function, owner), list[Tensor](self._bundle.parameters())
        try:
            with _RECORDING:
                recorder = Recorder(self._options, self._device)
                recording = recorder.record(lambda *given: function(owner, *given), leaves, structure)
        except Uncapturable as refusal:
            reason: str | None = str(refusal)
        except Exception as error:  # if the fault is the function's own, the eager call raises it
            reason = f"recording it raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        else:
            reason = None
        if changed := watch.changed():
            reason = f"it changes Python state: {changed}"
        if reason:
            watch.restore()
            for weight in weights:
                weight.grad = None
            raise Uncapturable(reason)
        used = set(map(id, recording.state.values()))  # acting, for one, need not watch the critics
        idle = [
            m for m in self._bundle.models.values() if (ids := set(map(id, tensors(m).values()))) and not ids & used
        ]
        watch, weights = self.watch(function, owner, without=idle), [each for each in weights if id(each) in used]
        marks = [weight.data_ptr() for weight in weights], [weight.requires_grad for weight in weights]
        return _Replay(Program(recording), watch, self._context(), dict(self._options), weights, *marks)

    def _expected_graphs(self) -> list[Typed]:
        """A recording leaves no trace, so whether these are made changes no result."""
        graphs: list[Typed] = []
        while self.expected:
            function, owner, arguments = self.expected.popitem()[1]
            with suppress(Uncapturable):  # its own call will say why
                graphs += self._record(function, owner, *optree.tree_flatten(arguments)).program.graphs_to_compile()
        return graphs

    def _compile(self, name: str, program: Program) -> None:
        bars: list[tqdm] = []

        def on_wait() -> None:
            if not bars:
                say(f"Compiling {name}. Later runs reuse it, and --no-compile skips it.")
                hidden = bool(own_rank()) or not shows_progress(self._options.get("progress"))
                bars.append(cleanup.enter_context(tqdm(bar_format="compiling: {elapsed}", leave=False, disable=hidden)))
            bars[0].refresh()

        def compile_graph(graph: Graph, layouts: list[Layout], fixed: list[bool]) -> Run:
            if (key := repr((graph.source, layouts))) not in self._loaded:
                if self._device.type == "cpu":
                    self._loaded[key] = backends.for_cpu(graph, layouts, on_wait, self._expected_graphs)
                else:
                    on_wait()
                    self._loaded[key] = backends.for_accelerator(graph, layouts)
            on_cuda = all(layout.device.type == "cuda" for layout in layouts)
            run = self._loaded[key]
            return backends.CudaGraph(run, fixed) if on_cuda and self._options.get("cuda_graphs") else run

        with ExitStack() as cleanup:
            try:
                program.compile(compile_graph)
            except Uncapturable:
                raise
            except Exception as error:
                raise Uncapturable(f"compiling failed: {str(error).partition(chr(10))[0]}") from error


def _is_harmless(old: Any, new: Any) -> bool:
    """Of a change to an option. Floats are inputs of the graph."""
    return (isinstance(old, FLOATS) and isinstance(new, FLOATS)) or same(old, new)
