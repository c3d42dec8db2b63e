"""The linear operator that torch.compile emits for the CPU. It has no derivative."""

import torch
from torch import Tensor

from bundles.private.operators import require_arguments

if not torch.backends.mkldnn.is_available():
    raise ImportError("this torch was built without oneDNN")

LINEAR = torch.ops.mkldnn._linear_pointwise.default
require_arguments(LINEAR, "X W B attr scalars algorithm")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return LINEAR(x, weight, bias, "none", [], "")
