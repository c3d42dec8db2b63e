"""The bundle's `metrics`, computed over a whole pass and all ranks: a mean of batches would get F1 or AUC wrong."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import optree
import torch
from torch import Tensor

from framework.comm.group import Group
from framework.comm.ranks import say
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.learning.metrics import Latest
from framework.learning.sequences import over_all

TRAINING_BYTES = 2**28  # of outputs that are kept for functions; a test pass keeps all


class PassMetrics:
    """Of the training pass or of the test pass. torchmetrics objects keep their own sums; others get all rows."""

    def __init__(self, metrics: Mapping[str, Any], device: torch.device, group: Group, training: bool) -> None:
        self._device, self._group, self._training = device, group, training
        self._objects = {name: deepcopy(each).to(device) for name, each in metrics.items() if any(_stateful(each))}
        self._functions = {name: each for name, each in metrics.items() if name not in self._objects}
        self._parts = [part for each in self._objects.values() for part in _stateful(each)]
        for part in self._parts:  # its own way would be the default process group, whether that is the run's or not
            part.distributed_available_fn, part.dist_sync_fn = lambda: group.size > 1, self._gather
            part.sync_on_compute = part._to_sync = True
        self.reset()

    def _gather(self, tensor: Tensor, group: Any = None) -> list[Tensor]:
        everyone = [each.to(tensor.device) for each in self._group.gather(tensor)]
        return [each for each in everyone if each.numel()] or everyone

    def reset(self) -> None:
        self._rows: list[Any] = []
        self._bytes = self._batches = 0
        for each in self._objects.values():
            each.reset()

    def add(self, output: Tensor, target: Any) -> None:
        self._batches += 1
        for each in self._objects.values():
            each.update(output, target)
        if self._functions:
            self._bytes += output.nbytes
            if self._training and self._bytes > TRAINING_BYTES:
                self._rows.clear()
            else:
                self._rows.append((output, target))

    def finish(self) -> dict[str, Latest]:
        """Every rank must call it."""
        values = {}
        if self._group.total(self._batches):
            values = {name: each.compute() for name, each in self._objects.items()} | self._of_functions()
        self.reset()
        return {key: Latest(number) for name, value in values.items() for key, number in _numbers(name, value)}

    def _of_functions(self) -> dict[str, Any]:
        if self._training and self._group.total(self._bytes > TRAINING_BYTES):
            say(f"The training outputs are too large to keep, so only evaluations give {', '.join(self._functions)}.")
            self._functions = {}
        if not self._functions:
            return {}
        pairs = [pair for part in self._group.gather(to_device(self._rows, torch.device("cpu"))) for pair in part]
        return {name: over_all(function, pairs) for name, function in self._functions.items()}

    def state_dict(self) -> dict[str, Any]:
        states = [{**part.metric_state, "_update_count": part.update_count} for part in self._parts]
        return {"rows": self._rows, "bytes": self._bytes, "batches": self._batches, "states": states}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._rows, self._bytes, self._batches = (
            to_device(saved["rows"], self._device),
            saved["bytes"],
            saved["batches"],
        )
        for part, states in zip(self._parts, saved["states"], strict=False):
            for name, value in states.items():
                setattr(part, name, optree.tree_map(lambda x: x.to(self._device) if torch.is_tensor(x) else x, value))


def _stateful(metric: Any) -> Iterator[Any]:
    """The torchmetrics objects that it is made of."""
    modules = metric.modules() if isinstance(metric, torch.nn.Module) else ()
    return (module for module in modules if hasattr(module, "dist_sync_fn"))


def _numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    """A dict gives `name_KEY`, and a vector, such as a score for each class, `name_0` and so on."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _numbers(f"{name}_{key}", each)
        return
    try:
        # MPS has no float64, and cannot convert to it on the way to the CPU either.
        on_cpu = optree.tree_map(lambda leaf: leaf.cpu() if isinstance(leaf, Tensor) else leaf, value)
        numbers = torch.as_tensor(on_cpu, dtype=torch.float64).flatten().tolist()
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(f"metric {name!r} must give numbers, not {type(value).__name__}") from None
    yield from ((name if len(numbers) == 1 else f"{name}_{place}", number) for place, number in enumerate(numbers))
