"""Replays a recording."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import optree
import torch
from torch import Tensor

from framework.capture.graph import Graph, Layout, Name, Typed, function_of, graph_of, names_in, needed_for
from framework.capture.recorder import Call, Draw, Recording

Run = Callable[[list[Tensor]], Sequence[Tensor]]
# From a graph, the layouts of its inputs, and which of those are the same tensor in every call.
Compile = Callable[[Graph, list[Layout], list[bool]], Run]
WORTH_COMPILING = 8  # operators; between two eager calls, three times as many


class _Step(NamedTuple):
    draws: list[Draw]
    run: Run | None
    inputs: list[Name]
    outputs: list[Name]
    then: Call | None


def interpreted(graph: Graph) -> Run:
    function = torch.no_grad()(function_of(graph.source))
    return lambda inputs: function(*inputs)


class Program:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._graphs = recording, list[Graph]()
        self._result, self._structure = optree.tree_flatten(recording.result)
        wanted = names_in(self._result)
        for segment in reversed(recording.segments):
            wanted += names_in(optree.tree_leaves(segment.then.arguments)) if segment.then else []
            self._graphs.insert(0, graph_of(segment.lines, wanted))
            wanted += self._graphs[0].inputs
        used = set(wanted)
        self._checks = graph_of(needed_for(recording.formulas, recording.assumed), recording.assumed)
        self._check = function_of(self._checks.source)
        self._checked = [name for name in recording.settings if name in (*self._checks.inputs, *recording.assumed)]
        self._settings = {name: read for name, read in recording.settings.items() if name in (*used, *self._checked)}
        self._values = {name: read() for name, read in self._settings.items()}
        self._state = {name: tensor for name, tensor in recording.state.items() if name in (*used, *self._settings)}
        self._arguments = [(place, name) for place, name in enumerate(recording.arguments) if name in used]
        described = [(graph.source, self._layouts(graph)) for graph in self._graphs]
        self.digest = hashlib.sha256(repr(described).encode()).hexdigest()[:16]

    def _layouts(self, graph: Graph) -> list[Layout]:
        return [self._recording.layouts[name] for name in graph.inputs]

    def _is_worth_compiling(self, graph: Graph) -> bool:
        return graph.size >= WORTH_COMPILING * (1 if len(self._graphs) == 1 else 3)

    def graphs_to_compile(self) -> list[Typed]:
        return [(graph, self._layouts(graph)) for graph in self._graphs if self._is_worth_compiling(graph)]

    def compile(self, compile_graph: Compile) -> None:
        recording, self._steps = self._recording, []
        for segment, graph in zip(recording.segments, self._graphs, strict=True):
            run = interpreted(graph) if graph.size else None
            if self._is_worth_compiling(graph):
                run = compile_graph(graph, self._layouts(graph), [name in self._state for name in graph.inputs])
            self._steps.append(_Step(segment.draws, run, graph.inputs, graph.outputs, segment.then))

    def follow_settings(self) -> bool:
        """Whether the function would still take the branches that it took."""
        doubtful = False
        for name, read in self._settings.items():
            if (value := read()) != self._values[name]:
                self._values[name], doubtful = value, doubtful or name in self._checked
                self._state[name].fill_(value)
        if not doubtful:
            return True
        found = {name: torch.tensor(self._values[name], dtype=torch.float32, device="cpu") for name in self._checked}
        found.update(zip(self._checks.outputs, self._check(*map(found.get, self._checks.inputs)), strict=True))
        return all(found[name].item() == value for name, value in self._recording.assumed.items())

    def __call__(self, leaves: Sequence[Any]) -> Any:
        tensors = self._state.copy()
        for place, name in self._arguments:
            tensors[name] = leaves[place].contiguous()
        for draws, run, inputs, outputs, then in self._steps:
            for make, name in draws:
                tensors[name] = make()
            if run:
                tensors.update(zip(outputs, run([tensors[name] for name in inputs]), strict=False))
            if then:
                arguments = then.arguments and optree.tree_map(lambda leaf: self._value(leaf, tensors), then.arguments)
                then.function(*arguments)
        return self._structure.unflatten([self._value(leaf, tensors) for leaf in self._result])

    def _value(self, leaf: Any, tensors: dict[Name, Tensor]) -> Any:
        if type(leaf) is not Name:
            return leaf
        return self._values[leaf] if leaf in self._values else tensors[leaf]
