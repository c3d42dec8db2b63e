"""The learner of ranks in lockstep, which averages their gradients."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from framework.comm.group import Group
from framework.learning.learner import Learner


class AllReduceLearner(Learner):
    """`share()` is this rank's fraction of a batch."""

    def __init__(self, local: Learner, group: Group, share: Callable[[], float]) -> None:
        super().__init__(local.bundle, local.optimizers, local.saved)
        self.group, self._share = group, share

    def _batch_weight(self) -> float:
        """The share may differ among the batches of one step."""
        return self._share() * self.group.size

    def step(self, keys: list[str], parameters: list[nn.Parameter], loss: Tensor) -> None:
        share = self._share() if self.optimizers.opt.accumulate == 1 else 1 / self.group.size
        _average(self.group, share, parameters, self.optimizers.buffers(self.bundle.trainable))
        super().step(keys, parameters, loss)


@torch.no_grad()
def _average(group: Group, share: float, parameters: Sequence[nn.Parameter], buffers: Iterable[Tensor]) -> None:
    """One call carries all: the gradients, who has one, and rank 0's buffers, such as those of batch norm."""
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
