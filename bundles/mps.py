"""Keeps batch norm out of the channels-last layout on Apple's GPUs.

Before torch 2.14, its backward pass gives wrong gradients there without an error (pytorch#175189).
"""

import torch
from torch import Tensor, nn


def _contiguous_inputs(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(each.contiguous() for each in inputs)


def _contiguous_gradient(gradient: Tensor) -> Tensor:
    return gradient.contiguous()


def _watch_output(module: nn.Module, inputs: object, output: Tensor) -> None:
    if output.requires_grad:
        output.register_hook(_contiguous_gradient)


def guard_batch_norms(model: nn.Module, device: torch.device) -> None:
    if device.type != "mps" or torch.__version__ >= "2.14":
        return
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d) and not hasattr(norm, "is_guarded_on_mps"):
            norm.register_forward_pre_hook(_contiguous_inputs)
            norm.register_forward_hook(_watch_output)
            vars(norm)["is_guarded_on_mps"] = True
