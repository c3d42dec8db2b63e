"""Averages gradients over the ranks."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from framework.comm.group import Group


@torch.no_grad()
def average(group: Group, share: float, parameters: Sequence[nn.Parameter], buffers: Iterable[Tensor]) -> None:
    """One call carries all: the gradients, who has one, and rank 0's buffers, such as those of batch norm.

    `share` is this rank's fraction of the batch.
    """
    unused = [parameter.grad is None for parameter in parameters]
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in parameters]
    shared = [buffer.data for buffer in buffers if buffer.is_floating_point()]
    used = gradients[0].new_ones(len(parameters))
    if any(unused):
        used[torch.tensor(unused)] = 0
    parts = [*gradients, *shared, used]
    flat = torch.cat([part.reshape(-1) for part in parts])
    end = sum(map(torch.numel, gradients))
    flat[:end] *= share
    if group.rank:
        flat[end : -len(used)] = 0
    for part, summed in zip(parts, group.reduce(flat).split(list(map(torch.numel, parts))), strict=True):
        part.copy_(summed.view(part.shape))
    # A weight that no rank used keeps no gradient, as in one process. Only that question waits for the device.
    for number, (parameter, gradient) in enumerate(zip(parameters, gradients, strict=True)):
        parameter.grad = None if unused[number] and not used[number] else gradient
