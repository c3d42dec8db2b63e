"""Adam's fused kernel, without torch.optim around it."""

from typing import Any

import torch

from bundles.private.operators import require_arguments

_ARGUMENTS = (
    "self grads exp_avgs exp_avg_sqs max_exp_avg_sqs state_steps lr beta1 beta2 weight_decay eps amsgrad maximize"
)
require_arguments(torch.ops.aten._fused_adam_.default, _ARGUMENTS)
require_arguments(torch.ops.aten._fused_adamw_.default, _ARGUMENTS)
_COUPLED, _DECOUPLED = torch._fused_adam_, torch._fused_adamw_


def step(lists: list[list[Any]], decoupled: bool, **settings: Any) -> None:
    weights, gradients, means, squares, counts = lists
    (_DECOUPLED if decoupled else _COUPLED)(weights, gradients, means, squares, [], counts, **settings)
