"""The network. Each norm is a fixed scale and bias, and is part of the convolution before it where there is one.

A layout describes a convolution as [outputs, width, activation], and a linear layer as [outputs, activation].
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from bundles.board_conv import convolution
from bundles.go.growth import grown
from bundles.go.katago import PLANES
from bundles.towers import Trunk

Layout = Mapping[str, Any]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": torch.relu_,
    "mish": nn.functional.mish,
    "silu": nn.functional.silu,
}
MIDDLE_SIZE = 14  # pooled features also come multiplied by how far the board's size is from this
SUPERKO, TERRITORY = 6, 9  # among the numbers
TINY = 1e-12
RULED_OUT = 1e4  # off a logit


class Conv(nn.Conv2d):
    """It computes in the precision of its input."""

    frozen: tuple[Tensor, Tensor] | None = None

    def __init__(self, inputs: int, outputs: int, width: int, activation: str) -> None:
        super().__init__(inputs, outputs, width, padding=width // 2)
        self.activation = activation

    def weights_as(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        assert self.bias is not None
        return self.weight.to(dtype, memory_format=torch.channels_last), self.bias.to(dtype)

    def forward(self, input: Tensor, shift: Tensor | None = None) -> Tensor:
        """`shift` is a further bias for each row of the batch."""
        x = convolution(input, *(self.frozen or self.weights_as(input.dtype)), self.training)
        if shift is not None:
            x = x + shift.to(x.dtype)[:, :, None, None]
        return ACTIVATIONS[self.activation](x)


class Dense(nn.Linear):
    def __init__(self, inputs: int, outputs: int, activation: str = "identity") -> None:
        super().__init__(inputs, outputs)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](super().forward(input))


class Norm(nn.Module):
    def __init__(self, channels: int, activation: str) -> None:
        super().__init__()
        self.scale, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        """As a batch norm that changes nothing else, whose kernels are the quickest for this."""
        mean, variance = torch.zeros_like(self.bias), torch.ones_like(self.bias)
        return ACTIVATIONS[self.activation](
            nn.functional.batch_norm(x, mean, variance, self.scale, self.bias, eps=TINY)
        )


def _size_factor(x: Tensor) -> float:
    return (x.shape[-1] - MIDDLE_SIZE) / 10


def _pooled(x: Tensor) -> Tensor:
    x = x.float()
    mean = x.mean((2, 3))
    return torch.cat([mean, mean * _size_factor(x), x.amax((2, 3))], 1)


class Pooling(nn.Module):
    """Gives each point a view of the whole board, as a bias for the channels of another convolution."""

    def __init__(self, inputs: int, conv: Sequence[Any], outputs: int) -> None:
        super().__init__()
        self.conv = Conv(inputs, *conv)
        self.shift = nn.Linear(3 * self.conv.out_channels, outputs, bias=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The bias, and the pooled features."""
        pooled = _pooled(self.conv(x))
        return self.shift(pooled), pooled


class Block(nn.Module):
    """A residual block, which may have global pooling, or blocks of its own as a nested bottleneck."""

    def __init__(self, channels: int, layout: Layout) -> None:
        super().__init__()
        self.norm, self.first = Norm(channels, layout["norm"]), Conv(channels, *layout["first"])
        inner = self.first.out_channels
        self.pooling = Pooling(channels, layout["pooling"], inner) if "pooling" in layout else None
        self.inner = nn.Sequential(*_stack(inner, layout["inner"]) if "inner" in layout else ())
        self.last = Conv(inner, *layout["last"])

    def forward(self, x: Tensor) -> Tensor:
        active = self.norm(x)
        shift = None if self.pooling is None else self.pooling(active)[0]
        return self.last(self.inner(self.first(active, shift))).add_(x)


def _stack(channels: int, layout: Layout) -> list[nn.Module]:
    return [*(Block(channels, block) for block in layout["blocks"]), Norm(channels, layout["norm"])]


class Stem(nn.Module):
    """The planes after the first PLANES are constant, so they need no convolution."""

    def __init__(self, planes: int, conv: Sequence[Any]) -> None:
        super().__init__()
        self.conv = Conv(PLANES, *conv)
        self.numbers = nn.Linear(planes - PLANES, self.conv.out_channels, bias=False)

    def forward(self, s: Tensor, dtype: torch.dtype) -> Tensor:
        spatial = s[:, :PLANES].to(dtype).contiguous(memory_format=torch.channels_last)
        return self.conv(spatial, self.numbers(s[:, PLANES:, 0, 0]))


class KataGoTrunk(Trunk):
    """Its output may be bfloat16, which the heads keep for their first and widest layer."""

    moyo_folds = True
    _folded_as: torch.dtype | None = None

    @contextmanager
    def folded(self, bfloat16: bool | None) -> Iterator[None]:
        convs = [module for module in self.modules() if isinstance(module, Conv)]
        self._folded_as = self._dtype_for(bfloat16)
        try:
            for conv in convs:
                conv.frozen = conv.weights_as(self._folded_as)
            yield
        finally:
            self._folded_as = None
            for conv in convs:
                conv.frozen = None

    def forward(self, input: Tensor, keeps_bfloat16: bool = True) -> Tensor:
        stem, *layers = self
        x = stem(input, self._folded_as or (torch.bfloat16 if self._trains_in_bfloat16() else torch.float32))
        for layer in layers:
            x = layer(x)
        return x if keeps_bfloat16 else x.float()


class PolicyHead(nn.Module):
    def __init__(self, channels: int, layout: Layout) -> None:
        super().__init__()
        self.hidden = Conv(channels, *layout["hidden"])
        self.pooling = Pooling(channels, layout["pooling"], self.hidden.out_channels)
        self.points = Conv(self.hidden.out_channels, *layout["points"])
        widths = [self.pooling.shift.in_features, *(outputs for outputs, _ in layout["pass"])]
        self.passes = nn.Sequential(
            *(Dense(inputs, *rest) for inputs, rest in zip(widths, layout["pass"], strict=False))
        )

    def forward(self, x: Tensor) -> Tensor:
        shift, pooled = self.pooling(x)
        return torch.cat([self.points(self.hidden(x, shift).float()).flatten(1), self.passes(pooled)], 1)[:, None]


class ValueHead(nn.Module):
    def __init__(self, channels: int, layout: Layout) -> None:
        super().__init__()
        self.conv = Conv(channels, *layout["conv"])
        self.hidden = Dense(3 * self.conv.out_channels, *layout["hidden"])
        self.outcomes, self.lead = Dense(self.hidden.out_features, 3), Dense(self.hidden.out_features, 1)
        self.owners, self._lead_unit = Conv(self.conv.out_channels, *layout["owners"]), layout["lead_unit"]

    def forward(self, x: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, factor = self.conv(x).float(), _size_factor(x)
        mean = features.mean((2, 3))
        hidden = self.hidden(torch.cat([mean, mean * factor, mean * (factor * factor - 0.1)], 1))
        win, loss, void = self.outcomes(hidden).unbind(1)
        always_ends = numbers[:, SUPERKO] * (1 - numbers[:, TERRITORY])
        win, loss, void = torch.stack([win, loss, void - RULED_OUT * always_ends], 1).softmax(1).unbind(1)
        score = self._lead_unit * self.lead(hidden)[:, 0] * (1 - void)
        return win - loss, self.owners(features).flatten(1).tanh(), score


class KataGoNetwork(nn.Module):
    """From planes of `--feature_type katago` to logits [B, 1, actions], and the mover's value, ownership and score."""

    moyo_heads = ("policy", "value", "ownership", "score")
    takes_any_board = chooses_its_precision = True
    grown_from, stem_weight = grown, "trunk.0.numbers.weight"

    def __init__(self, planes: int, layout: Layout) -> None:
        super().__init__()
        channels, blocks = layout["stem"][0], layout["trunk"]["blocks"]
        self.trunk = KataGoTrunk(Stem(planes, layout["stem"]), *_stack(channels, layout["trunk"]))
        self.policy, self.value = PolicyHead(channels, layout["policy"]), ValueHead(channels, layout["value"])
        self.moyo_name = f"KataGo's b{len(blocks)}c{channels}{'nbt' if any('inner' in each for each in blocks) else ''}"
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def freeze(self, share: float, learns_inputs: bool) -> None:
        """The first blocks know Go already, and a step is quicker without them. Added inputs must still be learned."""
        stem, *blocks, _ = self.trunk
        if frozen := blocks[: round(share * len(blocks))]:
            nn.ModuleList([stem, *frozen]).requires_grad_(False)
            stem.get_submodule("numbers").requires_grad_(learns_inputs)

    def forward(self, s: Tensor) -> tuple[Tensor, ...]:
        x = self.trunk(s)
        return self.policy(x), *self.value(x, s[:, PLANES:, 0, 0])
