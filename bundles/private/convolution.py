"""The fused convolutions that torch.compile emits for the CPU. They have no derivative."""

import torch
from torch import Tensor

from bundles.private.operators import require_arguments

if not torch.backends.mkldnn.is_available():
    raise ImportError("this torch was built without oneDNN")

PLAIN, WITH_SUM = torch.ops.mkldnn._convolution_pointwise.default, torch.ops.mkldnn._convolution_pointwise.binary
REORDER = torch.ops.mkldnn._reorder_convolution_weight.default
require_arguments(PLAIN, "X W B padding stride dilation groups attr scalars algorithm")
require_arguments(
    WITH_SUM,
    "X other W B padding stride dilation groups binary_attr alpha unary_attr unary_scalars unary_algorithm",
)
require_arguments(REORDER, "self padding stride dilation groups input_size")


class Fused:
    """Its weight is laid out once, for inputs like `x`."""

    def __init__(self, weight: Tensor, bias: Tensor, x: Tensor) -> None:
        layout = [weight.shape[-1] // 2] * 2, [1, 1], [1, 1], 1  # padding, stride, dilation and groups
        self._arguments = REORDER(weight, *layout, list(x.shape)), bias, *layout

    def __call__(self, x: Tensor, skipped: Tensor | None) -> Tensor:
        if skipped is None:
            return PLAIN(x, *self._arguments, "relu", [], "")
        return WITH_SUM(x, skipped, *self._arguments, "add", None, "relu", [], "")
