"""The fast paths that rest on torch's private parts. Each has a public form, and is tested against it.

That form is taken where the private one cannot be imported, and everywhere under MOYO_FAST_PATHS=0.
benchmarks/fast_paths.py shows what each is worth.
"""

import os
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

TURNED_ON = os.environ.get("MOYO_FAST_PATHS") != "0"
ADAM_BETAS = 0.9, 0.999


def _private(name: str) -> Any:
    try:
        return import_module(f"bundles.private.{name}") if TURNED_ON else None
    except (ImportError, AttributeError):  # another version of torch
        return None


REGISTERS = _private("registers")
FUSED_ADAM = _private("adam")
ONEDNN = _private("onednn")
CONVOLUTION = _private("convolution")
LOADERS = _private("loaders")


def child(module: nn.Module, name: str) -> Any:
    return REGISTERS.child(module, name) if REGISTERS else getattr(module, name)


def buffer(module: nn.Module, name: str) -> Tensor | None:
    return REGISTERS.buffer(module, name) if REGISTERS else getattr(module, name, None)


def modules(root: nn.Module) -> list[Any]:
    """Each after its parent. A shared one comes twice."""
    if REGISTERS:
        return REGISTERS.modules(root)
    return [module for _, module in root.named_modules(remove_duplicate=False)]


def _own_tensors(module: nn.Module) -> tuple[Iterable[tuple[str, Any]], ...]:
    if REGISTERS:
        return REGISTERS.own_tensors(module)
    return module.named_parameters(recurse=False), module.named_buffers(recurse=False)


def tensors(root: nn.Module) -> dict[tuple[str, int, str], Any]:
    """Its parameters and buffers, by places that its copies share. A shared one comes twice."""
    found = {}
    for number, module in enumerate(modules(root)):
        parameters, buffers = _own_tensors(module)
        for kind, named in (("parameter", parameters), ("buffer", buffers)):
            for name, tensor in named:
                if tensor is not None:
                    found[kind, number, name] = tensor
    return found


@cache
def _mode_is_a_flag(kind: Any) -> bool:
    """Not in TorchScript, for one, or where `train` is overridden."""
    methods = ((getattr(kind, name), getattr(nn.Module, name)) for name in ("train", "eval", "__setattr__"))
    return all(ours is usual or hasattr(ours, "sets_only_flags") for ours, usual in methods) and not hasattr(
        kind, "training"
    )


class EvalMode:
    """Eval mode, after which each module has the mode that it had. Acting does this at every step."""

    def __init__(self, root: nn.Module, gradients: bool) -> None:
        self._root, self._gradients = root, gradients

    def __enter__(self) -> None:
        found, self._modes = modules(self._root), []
        self._training = [module for module in found if module.training]
        if REGISTERS and all(_mode_is_a_flag(each.__class__) and "train" not in vars(each) for each in self._training):
            REGISTERS.set_mode(self._training, False)
        else:
            self._training, self._modes = [], [(module, module.training) for module in found]
            self._root.eval()
        self._had_gradients = torch.is_grad_enabled()
        torch.set_grad_enabled(self._gradients)

    def __exit__(self, *_: object) -> None:
        torch.set_grad_enabled(self._had_gradients)
        if self._training:
            REGISTERS.set_mode(self._training, True)
        for module, mode in self._modes:
            if module.training != mode:
                module.train(mode)


def adam_(lists: list[list[Any]], decoupled: bool, alike: bool, **settings: Any) -> None:
    """`lists` are the weights, their gradients, both moments, and the step counts, this step included.

    The fused kernel needs weights that are `alike` in dtype and device.
    """
    settings |= {"beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "amsgrad": False, "maximize": False}
    if FUSED_ADAM and alike:
        FUSED_ADAM.step(lists, decoupled, **settings)
        return
    weights, gradients, means, squares, counts = lists
    with torch.no_grad():
        before = [count - 1 for count in counts]
        adam(weights, gradients, means, squares, [], before, decoupled_weight_decay=decoupled, **settings)


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """It may have no derivative."""
    return ONEDNN.linear(x, weight, bias) if ONEDNN else nn.functional.linear(x, weight, bias)


def end_workers(loader: Any) -> None:
    """Of a DataLoader with `persistent_workers`. Otherwise they end when it is collected."""
    if LOADERS:
        LOADERS.end_workers(loader)
