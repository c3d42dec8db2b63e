"""Where bfloat16 pays."""

from functools import cache

import torch


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does it natively; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.version.hip) or torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
