"""The default network for games, which fits any board or a vector."""

import math
import re
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from bundles.blueprints import build
from bundles.errors import BundleError
from bundles.memory import TRAINED_WEIGHT, require_memory
from bundles.towers import Tower, plain_conv

FOR_BOARDS, FOR_VECTORS = "resnet-4x32", "mlp-3x128"
FOR_HIDDEN = "mlp-2x128"  # what such a game shows is seldom a board, whatever its shape
FOR_RECORDS = {"resnet": "resnet-4x64", "mlp": "mlp-3x256"}  # which come far quicker than games of self-play
HEAD_CHANNELS, HEAD_WIDTH = 8, 128
OTHER_VALUES = "other_values"  # [B, players - 1], beginning with the player whose number follows the mover's


class GameNetwork(nn.Module):
    """Gives logits [B, actions] and a value [B]. With `flat`, its tower of 1×1 convolutions is a residual MLP.

    The value is from -1 to 1, unless `returns` says for how many players it predicts returns of any size.
    """

    moyo_heads: tuple[str, ...] = ("policy", "value")
    chooses_its_precision = True

    def __init__(
        self, shape: list[int], actions: int, blocks: int, channels: int, flat: bool, returns: int = 0
    ) -> None:
        super().__init__()
        self._returns = returns
        if returns > 1:
            self.moyo_heads = ("policy", "value", OTHER_VALUES)
        self._flat, self._observed = flat, list(shape)
        self._shape = [math.prod(shape), 1, 1] if flat else [1, *shape][-3:]
        cells = math.prod(self._shape[1:])
        self.trunk = Tower(self._shape[0], blocks, channels, partial(plain_conv, width=1) if flat else plain_conv)
        self.hidden = nn.Sequential()
        if not flat:
            self.hidden.extend([nn.Linear(channels, HEAD_CHANNELS), nn.ReLU(inplace=True), nn.Flatten()])
            self.hidden.extend([nn.Linear(cells * HEAD_CHANNELS, HEAD_WIDTH), nn.ReLU(inplace=True)])
        width = channels if flat else HEAD_WIDTH
        self.policy, self.value = nn.Linear(width, actions), nn.Linear(width, max(returns, 1))
        for weights in self.value.parameters() if returns else ():  # random ones could dwarf a game's small units
            nn.init.zeros_(weights)
        # Most games number their actions cell by cell. Then what is learned in one cell can hold in all.
        self.by_cell = nn.Linear(channels, actions // cells, bias=False) if actions >= cells > 1 else None

    def forward(self, s: Tensor) -> tuple[Tensor, ...]:
        if list(s.shape[1:]) != self._observed:
            raise BundleError(
                f"the network takes a batch of observations of shape {self._observed}, not {list(s.shape)}"
            )
        if self._flat:  # as the cells of one board, the rows make one matrix product, which is several times quicker
            cells = self.trunk(s.reshape(1, -1, 1, self._shape[0]).permute(0, 3, 1, 2))[0, :, :, 0].T
        else:
            cells = self.trunk(s.reshape(-1, *self._shape)).flatten(2).transpose(1, 2)
        hidden = self.hidden(cells)
        logits = self.policy(hidden)
        if self.by_cell is not None:
            local = self.by_cell(cells).flatten(1)
            logits = logits + nn.functional.pad(local, (0, logits.shape[1] - local.shape[1]))
        values = self.value(hidden)
        if self._returns > 1:
            return logits, values[:, 0], values[:, 1:]
        return logits, values.squeeze(1) if self._returns else values.squeeze(1).tanh()


def game_network(
    name: str | None,
    shape: tuple[int, ...],
    actions: int,
    bfloat16: bool | None,
    move_points: np.ndarray | None = None,
    returns: int = 0,
) -> nn.Module:
    name = name or (FOR_VECTORS if len(shape) == 1 else FOR_BOARDS)
    if not (found := re.fullmatch(r"(resnet|mlp)-(\d+)x([1-9]\d*)", name)):
        raise BundleError(
            f"unknown --model_name {name!r}: use resnet-BLOCKSxCHANNELS (such as {FOR_BOARDS}), "
            f"mlp-BLOCKSxWIDTH (such as {FOR_VECTORS}) or module:function"
        )
    flat, blocks, channels = found[1] == "mlp", int(found[2]), int(found[3])
    if len(shape) == 1 and not flat:
        raise BundleError(f"--model_name {name} needs a board, but the game's observation is a vector: use an mlp")
    require_memory(TRAINED_WEIGHT * (2 * blocks + 1) * channels**2 * (1 if flat else 9), f"--model_name {name}")
    sizes = {"shape": list(shape), "actions": actions, "blocks": blocks, "channels": channels}
    if flat or move_points is None:
        model = build("game.network", **sizes, flat=flat, **({"returns": returns} if returns else {}))
    else:
        model = build("game.from_to", **sizes, kinds=int(move_points[:, 2].max()) + 1)
        model.get_buffer("move_points").copy_(torch.from_numpy(move_points))
    model.get_submodule("trunk").use_bfloat16 = bfloat16  # type: ignore[assignment]
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
