"""Turns any observation into a flat vector of floats, with a CNN for each image in it."""

import math
from typing import Any

import numpy as np
import optree
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from bundles.precision import is_autocast

MIN_IMAGE_SIDE = 8
NATURE_CNN_SIDE = 36  # the least that its strides allow


def layout(space: Space) -> list[dict[str, Any]]:
    """Plain data that describes each array of an observation, in optree's order."""
    if isinstance(space, spaces.Dict):
        return [part for key in sorted(space.spaces) for part in layout(space[key])]
    if isinstance(space, spaces.Tuple):
        return [part for item in space.spaces for part in layout(item)]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return [{"kind": "categories", "sizes": np.ravel(sizes).tolist(), "starts": np.ravel(space.start).tolist()}]
    shape = list(space.shape or ())
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
    scale = 1 / max(float(space.high.max()), 1) if isinstance(space, spaces.Box) and is_bytes else 1.0
    channels_last = len(shape) > 2 and _channels_last(*shape[-3:])
    sides = shape[-3:-1] if channels_last else shape[-2:]
    if (len(shape) in (3, 4) or (len(shape) == 2 and is_bytes)) and min(sides) >= MIN_IMAGE_SIDE:
        return [{"kind": "image", "shape": shape, "channels_last": channels_last, "scale": scale}]
    return [{"kind": "vector", "size": math.prod(shape), "scale": scale}]


def _channels_last(first: int, middle: int, last: int) -> bool:
    """Two equal axes are the sides of a board, which may have more planes than lines. Else the channels are few."""
    return first == middle if middle in (first, last) else last < first


class _Vector(nn.Module):
    def __init__(self, size: int, scale: float) -> None:
        super().__init__()
        self.width, self.scale = size, scale

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != (self.width,) or x.dtype is not torch.float32:
            x = x.reshape(-1, self.width).float()
        return x if self.scale == 1 else x * self.scale


class _Categories(nn.Module):
    offsets: Tensor

    def __init__(self, sizes: list[int], starts: list[int]) -> None:
        super().__init__()
        self.width = sum(sizes)
        self.register_buffer("offsets", torch.tensor(np.cumsum([0, *sizes[:-1]]) - starts))

    def forward(self, x: Tensor) -> Tensor:
        hot = x.reshape(x.shape[0], -1).long() + self.offsets
        return torch.zeros(x.shape[0], self.width, device=x.device).scatter_(1, hot, 1.0)


class _Image(nn.Module):
    """The CNN of Mnih et al. (2015) or, for small images, the one layer of Young and Tian's MinAtar (2019)."""

    def __init__(self, shape: list[int], channels_last: bool, scale: float) -> None:
        super().__init__()
        self.channels_last, self.scale = channels_last, scale
        self.sides = sides = shape[-3:-1] if channels_last else shape[-2:]
        channels = math.prod(shape) // math.prod(sides)  # stacked frames count as channels
        self.layers = nn.Sequential()
        for outputs, kernel, stride in (
            [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if min(sides) >= NATURE_CNN_SIDE else [(16, 3, 1)]
        ):
            self.layers.extend([nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)])
            channels, sides = outputs, [(side - kernel) // stride + 1 for side in sides]
        self.width = channels * math.prod(sides)

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(-1, -3) if self.channels_last else x
        # Convolutions on few channels are far quicker with those last.
        x = x.reshape(x.shape[0], -1, *self.sides).contiguous(memory_format=torch.channels_last)
        dtype = torch.get_autocast_dtype(x.device.type) if is_autocast(x) else torch.float32
        return self.layers(x.to(dtype, copy=True).mul_(self.scale)).flatten(1)  # a batch of frames is large


_PARTS: dict[str, Any] = {"vector": _Vector, "categories": _Categories, "image": _Image}


class Encoder(nn.ModuleList):
    def __init__(self, parts: list[dict[str, Any]]) -> None:
        made = [_PARTS[part["kind"]](**{key: part[key] for key in part if key != "kind"}) for part in parts]
        super().__init__(made)
        self.width: int = sum(part.width for part in made)

    def forward(self, s: Any) -> Tensor:
        leaves = [s] if isinstance(s, Tensor) else optree.tree_leaves(s)
        features = [part(leaf) for part, leaf in zip(self, leaves, strict=True)]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)
