"""The convolutional trunks of the networks for Go and other games."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from bundles import fast_paths
from bundles.board_conv import BoardConv
from bundles.precision import has_bfloat16

MakeConv = Callable[[int, int, bool], nn.Conv2d]  # from its inputs, its outputs, and whether it is the first


class Trunk(nn.Sequential):
    """The convolutions, with settings that are a run's and so not saved."""

    use_bfloat16: bool | None = False  # in training only; None leaves it to the hardware
    always_rounds = False  # as in training, even without gradients
    layout = torch.channels_last
    _native_bfloat16 = False

    def train(self, mode: bool = True) -> Self:
        """Asks the hardware now: in `forward`, the question would split a compiled graph."""
        self._native_bfloat16 = self._has_bfloat16()
        return super().train(mode)

    train.sets_only_flags = True  # type: ignore[attr-defined]

    def _has_bfloat16(self) -> bool:
        return has_bfloat16(next(self.parameters()).device)

    def _dtype_for(self, bfloat16: bool | None) -> torch.dtype:
        return torch.bfloat16 if (self._has_bfloat16() if bfloat16 is None else bfloat16) else torch.float32

    def _trains_in_bfloat16(self) -> bool:
        if self.use_bfloat16 is None:
            return self.training and self._native_bfloat16
        learns = self.training or torch.is_grad_enabled()  # on-policy rules learn in eval mode
        return self.use_bfloat16 and (learns or self.always_rounds)

    def forward(self, input: Tensor, keeps_bfloat16: bool = False) -> Tensor:
        """The features are float32, unless the caller `keeps_bfloat16` in training."""
        if not self._trains_in_bfloat16():
            return super().forward(input.contiguous(memory_format=self.layout))
        with torch.autocast(input.device.type, torch.bfloat16):
            features = super().forward(input.bfloat16().contiguous(memory_format=self.layout))
        return features if keeps_bfloat16 else features.float()


def plain_conv(inputs: int, outputs: int, first: bool, width: int = 3) -> nn.Conv2d:
    return BoardConv(inputs, outputs, width)


class _Block(nn.Module):
    def __init__(self, channels: int, conv: MakeConv) -> None:
        super().__init__()
        first, second = ([conv(channels, channels, False), nn.BatchNorm2d(channels)] for _ in range(2))
        self.branch = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        nn.init.constant_(self.branch[-1].get_parameter("weight"), 0.2)  # a block that starts quiet learns sooner

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(x).relu_()


class _Folded:
    """A convolution that keeps the board's size, with the batch norm, any residual and the ReLU that follow it."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight, self.bias = weight, bias
        self._fused: Any = None
        suits = weight.is_cpu and (weight.dtype == torch.float32 or has_bfloat16(weight.device))
        self._may_fuse = fast_paths.CONVOLUTION is not None and suits

    def __call__(self, x: Tensor, skipped: Tensor | None = None) -> Tensor:
        if self._may_fuse and type(x) is Tensor and not (torch.compiler.is_compiling() or torch.is_grad_enabled()):
            self._fused = self._fused or fast_paths.CONVOLUTION.Fused(self.weight, self.bias, x)
            return self._fused(x, skipped)
        y = nn.functional.conv2d(x, self.weight, self.bias, padding=self.weight.shape[-1] // 2)
        return (y if skipped is None else y.add_(skipped)).relu_()


class Tower(Trunk):
    """A residual tower."""

    moyo_folds = True
    _frozen: list[_Folded] | None = None

    def __init__(self, planes: int, blocks: int, channels: int, conv: MakeConv) -> None:
        stem = conv(planes, channels, True), nn.BatchNorm2d(channels), nn.ReLU(inplace=True)
        super().__init__(*stem, *(_Block(channels, conv) for _ in range(blocks)))

    @contextmanager
    def folded(self, bfloat16: bool | None) -> Iterator[None]:
        """Quicker passes in eval mode, while the weights stay as they are: batch norm is folded into them."""
        dtype = self._dtype_for(bfloat16)
        convs, norms = ([m for m in self.modules() if isinstance(m, kind)] for kind in (nn.Conv2d, nn.BatchNorm2d))
        self._frozen = [_fold(conv, norm, dtype) for conv, norm in zip(convs, norms, strict=True)]
        try:
            yield
        finally:
            self._frozen = None

    def forward(self, input: Tensor, keeps_bfloat16: bool = False) -> Tensor:
        if self._frozen is None:
            return super().forward(input, keeps_bfloat16)
        stem, *convs = self._frozen
        x = stem(input.to(stem.bias.dtype, memory_format=torch.channels_last))
        for first, second in zip(convs[::2], convs[1::2], strict=True):
            x = second(first(x), x)
        return x.float()


def _fold(conv: Any, norm: Any, dtype: torch.dtype) -> _Folded:
    weight = conv.effective_weight()
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight = (weight * scale.view(-1, 1, 1, 1)).to(dtype).contiguous(memory_format=torch.channels_last)
    return _Folded(weight, (norm.bias - norm.running_mean * scale).to(dtype))
