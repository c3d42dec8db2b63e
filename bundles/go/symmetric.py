"""Convolutions that treat the 8 symmetries of the board alike (Cohen and Welling 2016)."""

import torch
from torch import Tensor

from bundles.board_conv import BoardConv

SYMMETRIES = 8


def _turned(kernel: Tensor, symmetry: int) -> Tensor:
    return (kernel.mT if symmetry >= 4 else kernel).rot90(symmetry % 4, (-2, -1))


def _products() -> Tensor:
    """[g, h]: the symmetry that does h and then g."""
    square = torch.arange(4).view(2, 2)
    images = [_turned(square, symmetry).tolist() for symmetry in range(SYMMETRIES)]
    return torch.tensor([[images.index(_turned(torch.tensor(h), g).tolist()) for h in images] for g in range(8)])


class SymmetricConv(BoardConv):
    """Each filter comes in 8 orientations, so a shape that is learned in one is known in all.

    The inputs come in such eights too, except `on_planes`. The weight is kept whole and averaged over its copies,
    since Muon learns faster on the whole matrix.
    """

    copies: Tensor
    owner: Tensor

    def __init__(self, inputs: int, outputs: int, width: int, on_planes: bool) -> None:
        super().__init__(inputs, outputs, width)
        ways = 1 if on_planes else SYMMETRIES
        free = torch.arange(self.weight.numel() // SYMMETRIES).view(-1, inputs // ways, ways, width, width)
        orders = torch.zeros(SYMMETRIES, 1, dtype=torch.long) if on_planes else _products().argsort()
        owner = torch.stack([_turned(free[:, :, order], g) for g, order in enumerate(orders)], 1).view_as(self.weight)
        with torch.no_grad():
            self.weight.copy_(self.weight.flatten()[owner])
        owner = owner.permute(0, 2, 3, 1).flatten()  # in channels-last order
        self.register_buffer("owner", owner, persistent=False)
        self.register_buffer("copies", owner.argsort(stable=True), persistent=False)

    def effective_weight(self) -> Tensor:
        weight = self.weight.permute(0, 2, 3, 1)
        free = weight.flatten().index_select(0, self.copies).view(-1, SYMMETRIES).mean(1)
        return free.index_select(0, self.owner).view_as(weight).permute(0, 3, 1, 2)
