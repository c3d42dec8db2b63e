"""Shows a VectorEnv that works in torch tensors as one that works in NumPy. Any other passes through."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import optree
from gymnasium.vector import VectorEnv


def is_tensor(value: Any) -> bool:
    """Without importing torch, which an environment's worker process does not need."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def on_host(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: on_host(value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return tuple(map(on_host, tree))
    return tree.numpy(force=True) if is_tensor(tree) else tree


class TensorBridge:
    device: Any = None  # that of its observations, if they are tensors

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self._takes_tensors: bool | None = None

    def reset(self, **arguments: Any) -> Any:
        result = self._env.reset(**arguments)
        first = optree.tree_leaves(result[0])[0] if isinstance(result, tuple) and result[0] is not None else None
        self.device = first.device if first is not None and is_tensor(first) else None
        return result if self.device is None else on_host(result)

    def step(self, actions: np.ndarray) -> Any:
        if self.device is None:
            return self._env.step(actions.copy())
        return on_host(self.step_tensors(sys.modules["torch"].tensor(actions, device=self.device)))

    def step_tensors(self, actions: Any) -> Any:
        if self._takes_tensors is None:  # an environment may have been written for the arrays of the first release
            try:
                result, self._takes_tensors = self._env.step(actions), True
                return result
            except (TypeError, AttributeError):
                self._takes_tensors = False
        return self._env.step(actions if self._takes_tensors else actions.numpy(force=True))
