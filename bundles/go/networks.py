"""Go networks. Each maps planes [B, planes, size, size] to logits [B, nstep, actions], and perhaps a value [B]."""

from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from bundles.go.symmetric import SYMMETRIES, SymmetricConv
from bundles.precision import has_bfloat16

VALUE_WIDTH = 64


class Trunk(nn.Sequential):
    """The convolutions, with settings that are a run's and so not saved."""

    use_bfloat16: bool | None = False  # in training only; None leaves it to the hardware
    layout = torch.channels_last
    _native_bfloat16 = False

    def _apply(self, *arguments: Any, **named: Any) -> Self:
        """Asks the hardware when the weights move: in `forward`, the question would split a compiled graph."""
        super()._apply(*arguments, **named)
        self._native_bfloat16 = has_bfloat16(next(self.parameters()).device)
        return self

    def forward(self, input: Tensor) -> Tensor:
        if self.use_bfloat16 is None:
            low = self.training and self._native_bfloat16
        else:  # on-policy rules learn in eval mode
            low = self.use_bfloat16 and (self.training or torch.is_grad_enabled())
        if not low:
            return super().forward(input.contiguous(memory_format=self.layout))
        with torch.autocast(input.device.type, torch.bfloat16):
            return super().forward(input.to(torch.bfloat16, memory_format=self.layout)).float()


def _value_head(channels: int) -> nn.Module:
    """From the mean of the features over the board, so that it suits any size."""
    return nn.Sequential(
        nn.Linear(channels, VALUE_WIDTH), nn.ReLU(), nn.Linear(VALUE_WIDTH, 1), nn.Tanh(), nn.Flatten(0)
    )


class DarkForest(nn.Module):
    """`model-12-parallel-384-n-output-bn` of Tian and Zhu (ICLR 2016). It has no logit for the pass."""

    def __init__(
        self, planes: int, nstep: int, widths: tuple[int, ...] = (92, *[384] * 10), with_value: bool = False
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in zip((planes, *widths), widths, strict=False):
            side = 3 if layers else 5
            layers += [nn.Conv2d(inputs, outputs, side, padding=side // 2), nn.ReLU(), nn.BatchNorm2d(outputs)]
        self.trunk = Trunk(*layers)
        self.moves = nn.Conv2d(widths[-1], nstep, 3, padding=1)
        self.value = _value_head(widths[-1]) if with_value else None

    def forward(self, s: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        features = self.trunk(s)
        logits = self.moves(features).flatten(2)
        return logits if self.value is None else (logits, self.value(features.mean((2, 3))))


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


def _tower(planes: int, blocks: int, channels: int, symmetric: bool) -> Trunk:
    stem = [*_normalized_conv(planes, channels, symmetric, on_planes=True), nn.ReLU(inplace=True)]
    return Trunk(*stem, *(_Block(channels, symmetric) for _ in range(blocks)))


class ResNet(nn.Module):
    """A residual tower with a logit for each point and, last, one for the pass. It plays on a board of any size."""

    def __init__(
        self, planes: int, nstep: int, blocks: int, channels: int, symmetric: bool = False, with_value: bool = False
    ) -> None:
        super().__init__()
        self.trunk = _tower(planes, blocks, channels, symmetric)
        self._ways = SYMMETRIES if symmetric else 1
        self.moves = nn.Linear(channels // self._ways, nstep, bias=False)
        self.passes = nn.Linear(channels, nstep)
        self.value = _value_head(channels) if with_value else None

    def forward(self, s: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        points = self.trunk(s).flatten(2).transpose(1, 2)
        weight = self.moves.weight.repeat_interleave(self._ways, 1) * self._ways**-0.5  # no orientation is special
        mean = points.mean(1, keepdim=True)
        logits = torch.cat([points @ weight.T, self.passes(mean)], dim=1).transpose(1, 2)
        return logits if self.value is None else (logits, self.value(mean[:, 0]))


class Critic(nn.Module):
    """A value alone, for self-play from a network that has none. Batch norm would make its targets unsteady."""

    def __init__(self, planes: int, layers: int, channels: int) -> None:
        super().__init__()
        self.trunk = Trunk()
        for inputs in (planes, *[channels] * (layers - 1)):
            self.trunk.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(inplace=True)])
        self.value = _value_head(channels)

    def forward(self, s: Tensor) -> Tensor:
        return self.value(self.trunk(s).mean((2, 3)))
