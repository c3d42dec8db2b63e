"""The convolution that torch.compile emits for the CPU. It lays its weights out once, and has no derivative."""

import torch
from torch import Tensor

from bundles.private.operators import require_arguments

if not torch.backends.mkldnn.is_available():
    raise ImportError("this torch was built without oneDNN")

LAY_OUT = torch.ops.mkldnn._reorder_convolution_weight.default
PLAIN, ADDING = torch.ops.mkldnn._convolution_pointwise.default, torch.ops.mkldnn._convolution_pointwise.binary
_SHAPE = "padding stride dilation groups"
require_arguments(LAY_OUT, f"self {_SHAPE} input_size")
require_arguments(PLAIN, f"X W B {_SHAPE} attr scalars algorithm")
require_arguments(ADDING, f"X other W B {_SHAPE} binary_attr alpha unary_attr unary_scalars unary_algorithm")
USUAL_BATCH = 8


class Convolution:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias, self._is_laid_out = weight, bias, False
        self._shape = [weight.shape[-1] // 2] * 2, [1, 1], [1, 1], 1

    def __call__(self, x: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        if not self._is_laid_out:  # the best layout depends on the board
            self._weight, self._is_laid_out = LAY_OUT(self._weight, *self._shape, [USUAL_BATCH, *x.shape[1:]]), True
        if residual is None:
            return PLAIN(x, self._weight, self._bias, *self._shape, "relu" if relu else "none", [], "")
        return ADDING(
            x, residual, self._weight, self._bias, *self._shape, "add", None, "relu" if relu else None, [], ""
        )
