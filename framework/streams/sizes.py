"""Refuses batches, rollouts and numbers of forward models that cannot fit, by the name of the flag."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import psutil
from gymnasium import Space

from bundles.memory import activation_bytes, require_memory
from forward_models.spaces import space_tree
from framework.agent import Agent
from framework.errors import UsageError

STEP_BYTES = 1500  # the Python objects of one step, until it is stacked into a batch
MODEL_BYTES = 4000  # those of one environment or plain forward model


def require(needed: float, flag: str, value: int) -> None:
    require_memory(needed, f"--{flag} {value:,}", UsageError)


def transition_bytes(observation_space: Space) -> int:
    parts = optree.tree_leaves(space_tree(observation_space))
    return 32 + 2 * sum(math.prod(part.shape) * np.dtype(part.dtype).itemsize for part in parts)


def update_bytes(agent: Agent, shape: tuple[int, ...] | None) -> int:
    """Of the host's memory, for each row of a batch."""
    models = [agent.bundle.models[key] for key in agent.bundle.trainable if agent.device.type == "cpu"]
    return max((activation_bytes(model, shape or ()) for model in models), default=0)


def watched(make: Callable[[], Any], count: int) -> Callable[[], Any]:
    """`make`, which now and then checks that the rest of `count` would fit, by what those so far have taken."""
    require(count * MODEL_BYTES, "num_forward_models", count)
    before, made = psutil.Process().memory_info().rss, 0

    def make_another() -> Any:
        nonlocal made
        made += 1
        if made >= 16 and made.bit_count() == 1:
            require((psutil.Process().memory_info().rss - before) / made * (count - made), "num_forward_models", count)
        return make()

    return make_another
