"""Refuses sizes that cannot fit, before they hang the machine. The estimates are lower bounds."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from torch import nn

from bundles.blueprints import blueprint
from bundles.errors import BundleError

TRAINED_WEIGHT = 16  # bytes: itself, its gradient and two moments
TRIVIAL = 2**26  # bytes, for which the system is not asked
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _container_limits() -> Iterator[int]:
    """psutil reports the host's memory, even in a container or a Slurm job."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):
            for folder in (group := Path(name.lstrip("/")), *group.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    file = "memory.limit_in_bytes" if controllers else "memory.max"
                    yield int((CGROUPS / controllers / folder / file).read_text())


def available_bytes() -> int:
    used = psutil.Process().memory_info()
    left = [psutil.virtual_memory().available, *(limit - used.rss for limit in _container_limits())]
    if sys.platform == "linux":
        for kind, spent in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := psutil.Process().rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - spent)
    return max(min(left), 0)


def require_memory(needed: float, cause: str, error: type[Exception] = BundleError) -> None:
    if needed > TRIVIAL and needed > (free := available_bytes()):
        raise error(f"{cause} needs at least {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB are available")


def activation_bytes(model: nn.Module, shape: tuple[int, ...]) -> int:
    """What a built-in network keeps for the backward pass of one input."""
    plan = blueprint(model) or {}
    points = math.prod(shape[-2:]) if hasattr(model, "trunk") and not plan.get("flat") else 1
    layers = (layer for layer in model.modules() if plan and isinstance(layer, nn.Linear | nn.Conv2d))
    return 4 * sum(
        layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels * points for layer in layers
    )
