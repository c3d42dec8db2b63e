"""Go networks. Each maps planes [B, planes, size, size] to logits [B, nstep, actions]."""

from functools import partial

import torch
from torch import Tensor, nn

from bundles.go.symmetric import SYMMETRIES, SymmetricConv
from bundles.precision import has_bfloat16


class Trunk(nn.Sequential):
    """The convolutions, with settings that are a run's and so not saved."""

    use_bfloat16: bool | None = False  # in training only; None leaves it to the hardware
    layout = torch.channels_last

    def forward(self, input: Tensor) -> Tensor:
        low = self.training and (has_bfloat16(input.device) if self.use_bfloat16 is None else self.use_bfloat16)
        if not low:
            return super().forward(input.contiguous(memory_format=self.layout))
        with torch.autocast(input.device.type, torch.bfloat16):
            return super().forward(input.to(torch.bfloat16, memory_format=self.layout)).float()


class DarkForest(nn.Module):
    """`model-12-parallel-384-n-output-bn` of Tian and Zhu (ICLR 2016). It has no logit for the pass."""

    def __init__(self, planes: int, nstep: int, widths: tuple[int, ...] = (92, *[384] * 10)) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in zip((planes, *widths), widths, strict=False):
            side = 3 if layers else 5
            layers += [nn.Conv2d(inputs, outputs, side, padding=side // 2), nn.ReLU(), nn.BatchNorm2d(outputs)]
        self.trunk = Trunk(*layers)
        self.moves = nn.Conv2d(widths[-1], nstep, 3, padding=1)

    def forward(self, s: Tensor) -> Tensor:
        return self.moves(self.trunk(s)).flatten(2)


def _normalized_conv(inputs: int, outputs: int, symmetric: bool, on_planes: bool = False) -> list[nn.Module]:
    if symmetric:
        return [SymmetricConv(inputs, outputs, 3, on_planes), nn.BatchNorm2d(outputs)]
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]


class _Block(nn.Module):
    def __init__(self, channels: int, symmetric: bool) -> None:
        super().__init__()
        layer = partial(_normalized_conv, channels, channels, symmetric)
        self.branch = nn.Sequential(*layer(), nn.ReLU(inplace=True), *layer())
        nn.init.constant_(self.branch[-1].get_parameter("weight"), 0.2)  # a block that starts quiet learns sooner

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(x).relu_()


class ResNet(nn.Module):
    """A residual tower with a logit for each point and, last, one for the pass. It plays on a board of any size."""

    def __init__(self, planes: int, nstep: int, blocks: int, channels: int, symmetric: bool = False) -> None:
        super().__init__()
        stem = [*_normalized_conv(planes, channels, symmetric, on_planes=True), nn.ReLU(inplace=True)]
        self.trunk = Trunk(*stem, *(_Block(channels, symmetric) for _ in range(blocks)))
        self._ways = SYMMETRIES if symmetric else 1
        self.moves = nn.Linear(channels // self._ways, nstep, bias=False)
        self.passes = nn.Linear(channels, nstep)

    def forward(self, s: Tensor) -> Tensor:
        points = self.trunk(s).flatten(2).transpose(1, 2)
        weight = self.moves.weight.repeat_interleave(self._ways, 1) * self._ways**-0.5  # no orientation is special
        return torch.cat([points @ weight.T, self.passes(points.mean(1, keepdim=True))], dim=1).transpose(1, 2)
