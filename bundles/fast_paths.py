"""Fast paths on torch's private calls. Each falls back to the public call, and is tested against it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from bundles.precision import has_bfloat16

ADAM_BETAS = 0.9, 0.999
MODULE_DICTS = {"_modules", "_parameters", "_buffers", "training"} <= vars(nn.Module()).keys()
FOREACH = all(hasattr(torch, f"_foreach_{name}") for name in ("lerp_", "norm", "mul_", "div_"))
FUSED_ADAM = hasattr(torch, "_fused_adam_") and hasattr(torch, "_fused_adamw_")
ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
ONEDNN_CONV = ONEDNN and all(
    hasattr(torch.ops.mkldnn, name) for name in ("_convolution_pointwise", "_reorder_convolution_weight")
)


def child(module: nn.Module, name: str) -> Any:
    return module._modules[name] if MODULE_DICTS else getattr(module, name)


def buffer(module: nn.Module, name: str) -> Tensor | None:
    return module._buffers.get(name) if MODULE_DICTS else getattr(module, name, None)


def modules(root: nn.Module) -> list[Any]:
    """Each after its parent. A shared one comes twice."""
    if not MODULE_DICTS:
        return [module for _, module in root.named_modules(remove_duplicate=False)]
    found: list[Any] = [root]
    for module in found:
        if module._modules:
            found += [each for each in module._modules.values() if each is not None]
    return found


def tensors(root: nn.Module) -> dict[tuple[str, int, str], Any]:
    """Its parameters and buffers, by places that its copies share. A shared one comes twice."""
    found = {}
    for number, module in enumerate(modules(root)):
        if MODULE_DICTS:
            parameters, buffers = module._parameters.items(), module._buffers.items()
        else:
            parameters, buffers = module.named_parameters(recurse=False), module.named_buffers(recurse=False)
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
        if MODULE_DICTS and all(
            _mode_is_a_flag(each.__class__) and "train" not in vars(each) for each in self._training
        ):
            for module in self._training:
                vars(module)["training"] = False
        else:
            self._training, self._modes = [], [(module, module.training) for module in found]
            self._root.eval()
        self._had_gradients = torch.is_grad_enabled()
        torch.set_grad_enabled(self._gradients)

    def __exit__(self, *_: object) -> None:
        torch.set_grad_enabled(self._had_gradients)
        for module in self._training:
            vars(module)["training"] = True
        for module, mode in self._modes:
            if module.training != mode:
                module.train(mode)


def lerp_(old: Sequence[Tensor], new: Sequence[Tensor], share: Tensor | float) -> None:
    if FOREACH and old and not isinstance(share, Tensor):
        torch._foreach_lerp_(list(old), list(new), share)
        return
    for ours, theirs in zip(old, new, strict=True):
        ours.lerp_(theirs, share)


def clip_grad_norm_(parameters: Sequence[Tensor], limit: Tensor | float) -> None:
    if not (FOREACH and (gradients := [p.grad for p in parameters if p.grad is not None])):
        nn.utils.clip_grad_norm_(parameters, float(limit))
        return
    compiled = isinstance(limit, Tensor)  # then plain norms fuse with what comes before them
    norms = list(map(torch.linalg.vector_norm, gradients)) if compiled else torch._foreach_norm(gradients)
    norm = torch.linalg.vector_norm(torch.stack(norms))
    if compiled or not norm.is_cpu:  # a branch could not be compiled, or would wait for the device
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))
    elif (excess := (norm.item() + 1e-6) / limit) > 1:
        torch._foreach_div_(gradients, torch.scalar_tensor(excess))


def adam_(lists: list[list[Any]], decoupled: bool, alike: bool, **settings: Any) -> None:
    """`lists` are the weights, their gradients, both moments, and the step counts, this step included.

    The fused kernel needs weights that are `alike` in dtype and device.
    """
    weights, gradients, means, squares, counts = lists
    settings |= {"beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "amsgrad": False, "maximize": False}
    if FUSED_ADAM and alike:
        kernel = torch._fused_adamw_ if decoupled else torch._fused_adam_
        kernel(weights, gradients, means, squares, [], counts, **settings)
        return
    with torch.no_grad():
        before = [count - 1 for count in counts]
        adam(weights, gradients, means, squares, [], before, decoupled_weight_decay=decoupled, **settings)


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The operator that torch.compile emits. It has no derivative."""
    if not ONEDNN:
        return nn.functional.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


class FrozenConv:
    """A convolution that keeps the board's size, with what follows it in a residual block. It has no derivative.

    On the CPU, it is one call of the fused operators that torch.compile emits.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self.bias = weight.contiguous(memory_format=torch.channels_last), bias
        self._layout = [weight.shape[-1] // 2] * 2, [1, 1], [1, 1], 1  # padding, stride, dilation and groups
        self._fused = ONEDNN_CONV and weight.is_cpu and (weight.dtype == torch.float32 or has_bfloat16(weight.device))
        self._packed: Tensor | None = None

    def _packed_for(self, x: Tensor) -> Tensor:
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_convolution_weight(self._weight, *self._layout, list(x.shape))
        return self._packed

    def relu(self, x: Tensor) -> Tensor:
        if not self._fused:
            return nn.functional.conv2d(x, self._weight, self.bias, padding=self._layout[0]).relu_()
        convolve = torch.ops.mkldnn._convolution_pointwise.default
        return convolve(x, self._packed_for(x), self.bias, *self._layout, "relu", [], "")

    def add_relu(self, x: Tensor, skipped: Tensor) -> Tensor:
        if not self._fused:
            return nn.functional.conv2d(x, self._weight, self.bias, padding=self._layout[0]).add_(skipped).relu_()
        convolve = torch.ops.mkldnn._convolution_pointwise.binary
        return convolve(x, skipped, self._packed_for(x), self.bias, *self._layout, "add", None, "relu", [], "")
