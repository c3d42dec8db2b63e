"""Nested state as one tensor of bytes: a checkpoint's JSON, then its tensors. Reading it runs no code."""

import json
from typing import Any

import torch
from torch import Tensor

from framework.io import checkpoints

WORD = 8  # each part starts at a multiple of this, so that it can be viewed in its dtype without a copy
_DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}
_PADDING = torch.zeros(WORD, dtype=torch.uint8)


def encode(tree: Any) -> Tensor:
    tensors: dict[str, Tensor] = {}
    skeleton = checkpoints.pack(tree, "message", tensors)
    layout = [(name, str(tensor.dtype), tensor.shape, tensor.nbytes) for name, tensor in tensors.items()]
    header = torch.frombuffer(bytearray(json.dumps([skeleton, layout]).encode()), dtype=torch.uint8)
    parts = []
    for tensor in (torch.tensor(len(header)), header, *tensors.values()):
        parts += [checkpoints.raw_bytes(tensor), _PADDING[: -tensor.nbytes % WORD]]
    return torch.cat(parts)


def decode(message: Tensor) -> Any:
    position = 0

    def take(size: int) -> Tensor:
        nonlocal position
        start, position = position, position + size + -size % WORD
        return message[start : start + size]

    skeleton, layout = json.loads(take(int(take(WORD).view(torch.int64))).numpy().tobytes())
    tensors = {name: take(size).view(_DTYPES[dtype]).view(shape) for name, dtype, shape, size in layout}
    return checkpoints.unpack(skeleton, tensors.__getitem__)
