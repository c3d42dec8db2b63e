"""A network for games in which a move goes from one point to another, as Leela Chess Zero's and Maia's are."""

import torch
from torch import Tensor, nn

from bundles.errors import BundleError
from bundles.towers import Tower, plain_conv

KEY_WIDTH, VALUE_CHANNELS, VALUE_WIDTH = 32, 8, 64


class FromToNetwork(nn.Module):
    """A move's logit is the product of features of its two points, plus a number for its kind at its end."""

    moyo_heads = ("policy", "value")
    chooses_its_precision = True
    move_points: Tensor

    def __init__(self, shape: list[int], actions: int, kinds: int, blocks: int, channels: int) -> None:
        super().__init__()
        self._observed, self._points, self._kinds = list(shape), shape[1] * shape[2], kinds
        self.register_buffer("move_points", torch.zeros(actions, 3, dtype=torch.int64))  # the game's, once it is built
        self.trunk = Tower(shape[0], blocks, channels, plain_conv)
        self.by_point = nn.Linear(channels, 2 * KEY_WIDTH + kinds + VALUE_CHANNELS)
        self.value = nn.Sequential(
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(self._points * VALUE_CHANNELS, VALUE_WIDTH),
            nn.ReLU(),
            nn.Linear(VALUE_WIDTH, 1),
        )

    def forward(self, s: Tensor) -> tuple[Tensor, Tensor]:
        if list(s.shape[1:]) != self._observed:
            raise BundleError(
                f"the network takes a batch of observations of shape {self._observed}, not {list(s.shape)}"
            )
        features = self.by_point(self.trunk(s).flatten(2).transpose(1, 2))
        leaving, arriving, by_kind, for_value = features.split([KEY_WIDTH, KEY_WIDTH, self._kinds, VALUE_CHANNELS], 2)
        origins, targets, kinds = self.move_points.unbind(1)
        pairs = (leaving @ arriving.mT).flatten(1) * KEY_WIDTH**-0.5
        places = [origins * self._points + targets, targets * self._kinds + kinds]
        logits = _picked(pairs, places[0]) + _picked(by_kind.flatten(1), places[1])
        return logits, self.value(for_value).squeeze(1).tanh()


def _picked(values: Tensor, columns: Tensor) -> Tensor:
    """`gather` has a far quicker backward pass on the CPU than indexing."""
    return values.gather(1, columns.expand(values.shape[0], -1))
