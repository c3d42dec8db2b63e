"""A linear layer that is quick on AMD processors too."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from bundles.fast_paths import ONEDNN, onednn_linear

# Below these sizes, the calls from Python cost what the products gain.
MIN_WEIGHTS, MIN_PRODUCT = 2**16, 2**23


@cache
def onednn_pays() -> bool:
    """torch multiplies float32 with MKL, which takes twice oneDNN's time on an AMD processor with AVX-512."""
    cpu = torch.cpu.get_capabilities()
    return ONEDNN is not None and "AMD" in cpu.get("cpu_name", "") and bool(cpu.get("avx512_f"))


class _Product(torch.autograd.Function):
    """x wᵀ + bias."""

    @staticmethod
    def forward(context: Any, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, w)
        return onednn_linear(x, w, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (x, w), (for_x, for_w, for_bias) = context.saved_tensors, context.needs_input_grad
        return (
            _Product.apply(gradient, w.T, None) if for_x else None,
            _Product.apply(gradient.T, x.T, None) if for_w else None,
            gradient.sum(0) if for_bias else None,
        )


class WideLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        plain = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu") or x.dtype != torch.float32
        if plain or not (x.is_cpu and x.ndim == 2 and len(x) * self.weight.numel() >= MIN_PRODUCT and onednn_pays()):
            return super().forward(x)
        return _Product.apply(x, self.weight, self.bias)


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    return (WideLinear if inputs * outputs >= MIN_WEIGHTS else nn.Linear)(inputs, outputs, bias)
