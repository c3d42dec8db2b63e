"""Go policy networks. Each maps planes [B, planes, size, size] to logits [B, nstep, actions]."""

from functools import cache

import torch
from torch import Tensor, nn


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does it natively; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Trunk(nn.Sequential):
    """Convolutions in the channels-last layout, which is the faster one on both CPUs and GPUs."""

    use_bfloat16: bool | None = False  # in training only; None leaves it to the hardware

    def forward(self, input: Tensor) -> Tensor:
        low = self.training and (has_bfloat16(input.device) if self.use_bfloat16 is None else self.use_bfloat16)
        input = input.contiguous(memory_format=torch.channels_last)
        if not low:
            return super().forward(input)
        with torch.autocast(input.device.type, torch.bfloat16):
            return super().forward(input).float()


class DarkForest(nn.Module):
    """`model-12-parallel-384-n-output-bn` of Tian and Zhu (ICLR 2016). It has no logit for the pass."""

    def __init__(self, planes: int, nstep: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, width in [(planes, 92, 5), (92, 384, 3), *[(384, 384, 3)] * 9]:
            layers += [nn.Conv2d(inputs, outputs, width, padding=width // 2), nn.ReLU(), nn.BatchNorm2d(outputs)]
        self.trunk = Trunk(*layers)
        self.moves = nn.Conv2d(384, nstep, 3, padding=1)

    def forward(self, s: Tensor) -> Tensor:
        return self.moves(self.trunk(s)).flatten(2)


def _normalized_conv(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normalized_conv(channels, channels), nn.ReLU(inplace=True), *_normalized_conv(channels, channels)
        )
        nn.init.constant_(self.branch[-1].get_parameter("weight"), 0.2)  # a block that starts quiet learns sooner

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.branch(x)).relu_()


class ResNet(nn.Module):
    """A residual tower with a logit for each point and, last, one for the pass."""

    def __init__(self, planes: int, nstep: int, blocks: int, channels: int) -> None:
        super().__init__()
        stem = [*_normalized_conv(planes, channels), nn.ReLU(inplace=True)]
        self.trunk = Trunk(*stem, *(_Block(channels) for _ in range(blocks)))
        self.moves = nn.Linear(channels, nstep, bias=False)
        self.passes = nn.Linear(channels, nstep)

    def forward(self, s: Tensor) -> Tensor:
        points = self.trunk(s).flatten(2).transpose(1, 2)
        return torch.cat([self.moves(points), self.passes(points.mean(1, keepdim=True))], dim=1).transpose(1, 2)
