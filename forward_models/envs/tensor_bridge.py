"""Shows a VectorEnv that works in torch tensors as one that works in NumPy. Any other passes through."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import optree
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from forward_models.spaces import is_composite, split_action


def is_torch(value: Any, kind: str) -> bool:
    """Without importing torch, which an environment's worker process does not need."""
    return "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], kind))


def is_tensor(value: Any) -> bool:
    return is_torch(value, "Tensor")


def on_host(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: on_host(value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return tuple(map(on_host, tree))
    if not is_tensor(tree):
        return tree
    return (tree.float() if tree.dtype == sys.modules["torch"].bfloat16 else tree).numpy(force=True)


class TensorBridge:
    device: Any = None  # that of its observations, if they are tensors

    def __init__(self, env: VectorEnv) -> None:
        self._env = env

    def reset(self, **arguments: Any) -> Any:
        result = self._env.reset(**arguments)
        first = optree.tree_leaves(result[0])[0] if isinstance(result, tuple) and result[0] is not None else None
        self.device = first.device if first is not None and is_tensor(first) else None
        return result if self.device is None else on_host(result)

    def step(self, actions: np.ndarray) -> Any:
        if is_composite(space := self._env.single_action_space):
            parts = split_action(space, actions)
            if self.device is None:
                return self._env.step(parts)
            return on_host(self._env.step(optree.tree_map(self._tensor, parts)))
        if self.device is None:
            return self._env.step(actions.copy())
        return on_host(self.step_tensors(self._tensor(actions)))

    def _tensor(self, array: np.ndarray) -> Any:
        return sys.modules["torch"].tensor(array, device=self.device)

    def step_tensors(self, actions: Any) -> Any:
        try:
            return self._env.step(actions)
        except Exception as error:
            error.add_note("Its observations are torch tensors, so this VectorEnv got its actions as tensors too.")
            raise


def is_by_row(final: Any, space: Space) -> bool:
    """Gymnasium's `final_obs` has an observation or None for each row. One in tensors may be a whole batch instead."""
    listed = isinstance(final, list | tuple) and not isinstance(space, spaces.Tuple)
    return listed or (isinstance(final, np.ndarray) and final.dtype == object)
