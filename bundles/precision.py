"""Where bfloat16 pays."""

from functools import cache

import torch
from torch import Tensor


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does it natively; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.version.hip) or torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_autocast(x: Tensor) -> bool:
    """Whether torch.autocast is on for its device."""
    kind = "cpu" if x.is_cpu else x.device.type
    return torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
