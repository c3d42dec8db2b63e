"""Go networks. Each maps planes [B, planes, size, size] to logits [B, nstep, actions], and perhaps further heads."""

import torch
from torch import Tensor, nn

from bundles.go.growth import grown
from bundles.go.ownership import OwnershipHeads
from bundles.go.symmetric import SYMMETRIES, SymmetricConv
from bundles.towers import Tower, Trunk, plain_conv

VALUE_WIDTH = 64


def _value_head(channels: int) -> nn.Sequential:
    """From the mean of the features over the board, so that it suits any size."""
    return nn.Sequential(
        nn.Linear(channels, VALUE_WIDTH), nn.ReLU(), nn.Linear(VALUE_WIDTH, 1), nn.Tanh(), nn.Flatten(0)
    )


class _Policy(nn.Module):
    """It is convolutions throughout, so it plays on a board of any size."""

    takes_any_board = chooses_its_precision = True
    grown_from, stem_weight = grown, "trunk.0.weight"

    @property
    def moyo_heads(self) -> tuple[str, ...]:
        if self.value is None:
            return ("policy",)
        return ("policy", "value", "ownership", "score") if getattr(self, "ownership", None) else ("policy", "value")


class DarkForest(_Policy):
    """`model-12-parallel-384-n-output-bn` of Tian and Zhu (ICLR 2016). It has no logit for the pass."""

    moyo_name = "model-12-parallel-384-n-output-bn"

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


def _symmetric_conv(inputs: int, outputs: int, on_planes: bool) -> nn.Conv2d:
    return SymmetricConv(inputs, outputs, 3, on_planes)


class ResNet(_Policy):
    """A residual tower with a logit for each point and, last, one for the pass."""

    def __init__(
        self,
        planes: int,
        nstep: int,
        blocks: int,
        channels: int,
        symmetric: bool = False,
        with_value: bool = False,
        with_ownership: bool = False,
    ) -> None:
        super().__init__()
        self.trunk = Tower(planes, blocks, channels, _symmetric_conv if symmetric else plain_conv)
        self._ways = SYMMETRIES if symmetric else 1
        self.moves = nn.Linear(channels // self._ways, nstep, bias=False)
        self.passes = nn.Linear(channels, nstep)
        self.value = _value_head(channels) if with_value else None
        self.ownership = OwnershipHeads(channels) if with_ownership else None

    def forward(self, s: Tensor) -> Tensor | tuple[Tensor, ...]:
        features = self.trunk(s, keeps_bfloat16=True)
        moves, *local = self._by_point(features)
        mean = features.sum((2, 3)).to(moves.dtype) / moves.shape[1]
        logits = torch.cat([moves, self.passes(mean)[:, None]], dim=1).transpose(1, 2)
        if self.value is None or self.ownership is None:
            return logits if self.value is None else (logits, self.value(mean))
        # In two steps and with the channels last, which is many times as quick as in one.
        largest = features.detach().permute(0, 2, 3, 1).flatten(2).amax(1)
        largest = largest.unflatten(1, (-1, mean.shape[1])).amax(1).to(mean.dtype)
        ownership, score, advantage = self.ownership(local[0], torch.cat([mean, largest], 1), s)
        hidden, relu, output, *_ = self.value
        return logits, (output(relu(hidden(mean)))[:, 0] + advantage).tanh(), ownership, score

    def _by_point(self, features: Tensor) -> tuple[Tensor, ...]:
        """The first layer of each head, as [B, points, outputs]. They share one pass over the features."""
        weights = [self.moves.weight.repeat_interleave(self._ways, 1) * self._ways**-0.5]  # no orientation is special
        if self.ownership is not None:
            weights.append(self.ownership.local.weight)
        outputs = nn.functional.conv2d(features, torch.cat(weights).to(features.dtype)[:, :, None, None])
        return outputs.flatten(2).transpose(1, 2).to(weights[0].dtype).split([len(each) for each in weights], 2)


class Critic(nn.Module):
    """A value alone, for self-play from a network that has none. Batch norm would make its targets unsteady."""

    chooses_its_precision = True

    def __init__(self, planes: int, layers: int, channels: int) -> None:
        super().__init__()
        self.trunk = Trunk()
        for inputs in (planes, *[channels] * (layers - 1)):
            self.trunk.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(inplace=True)])
        self.value = _value_head(channels)

    def forward(self, s: Tensor) -> Tensor:
        return self.value(self.trunk(s).mean((2, 3)))
