"""What --compile needs in order to see the operators that a function calls, and the hooks that it would run."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["TorchDispatchMode"]

without_torch_function = torch._C.DisableTorchFunction
READ_SCALAR = torch.ops.aten._local_scalar_dense.default
MODULE_REGISTERS = (
    *("_parameters", "_buffers", "_modules"),
    *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
)
GLOBAL_HOOKS = [
    value for name, value in vars(nn.modules.module).items() if name.startswith("_global_") and name.endswith("_hooks")
]
gradient_and_hooks = attrgetter("grad", "_backward_hooks", "_post_accumulate_grad_hooks")

# A hook that could not be seen would be skipped without a word.
gradient_and_hooks(Tensor)
if not (GLOBAL_HOOKS and set(MODULE_REGISTERS) <= vars(nn.Module()).keys()):
    raise ImportError("nn.Module keeps its hooks elsewhere in this version of torch")


def gradient_hooks(tensor: Tensor) -> Iterable[Any]:
    return (tensor._backward_hooks or {}).values()


def declared_arguments(operator: Any) -> list[Any]:
    return operator._schema.arguments
