"""Reads a module's own dicts, which is quicker than its `__getattr__` and its generators."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

if not {"_modules", "_parameters", "_buffers", "training"} <= vars(nn.Module()).keys():
    raise ImportError("nn.Module keeps its parts elsewhere in this version of torch")


def child(module: nn.Module, name: str) -> Any:
    return module._modules[name]


def buffer(module: nn.Module, name: str) -> Tensor | None:
    return module._buffers.get(name)


def modules(root: nn.Module) -> list[Any]:
    found: list[Any] = [root]
    for module in found:
        if module._modules:
            found += [each for each in module._modules.values() if each is not None]
    return found


def own_tensors(module: nn.Module) -> tuple[Iterable[tuple[str, Any]], Iterable[tuple[str, Any]]]:
    return module._parameters.items(), module._buffers.items()


def set_mode(parts: Iterable[nn.Module], training: bool) -> None:
    for module in parts:
        vars(module)["training"] = training
