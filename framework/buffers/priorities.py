"""Prioritized replay in its proportional form (Schaul et al. 2016), on a sum tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from forward_models.kernels import kernel
from framework.buffers.replay import Sampler
from framework.buffers.storage import FrameStorage
from framework.config.experience import ReplayOptions
from framework.errors import Diverged, UsageError

LEAST_ERROR = 1e-6  # so that every transition can still be drawn
ROOT = 1  # the children of node n are 2n and 2n + 1, and the second half of the tree holds the leaves


@kernel
def _set_one(tree: np.ndarray, index: int, priority: float) -> None:
    """Each sum is made anew, so that no rounding builds up and the leaves alone decide the tree."""
    node = len(tree) // 2 + index
    tree[node] = priority
    while node > ROOT:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _set(tree: np.ndarray, indices: np.ndarray, priorities: np.ndarray) -> None:
    for row in range(len(indices)):
        _set_one(tree, indices[row], priorities[row])


@kernel
def _sum_up(tree: np.ndarray) -> None:
    for node in range(len(tree) // 2 - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _find(tree: np.ndarray, share: float) -> int:
    node, mass = ROOT, share * tree[ROOT]
    while node < len(tree) // 2:
        node *= 2
        if mass >= tree[node] and tree[node + 1] > 0:
            node, mass = node + 1, mass - tree[node]
    return node - len(tree) // 2


@kernel
def _draw(tree: np.ndarray, valid: np.ndarray, shares: np.ndarray, found: np.ndarray) -> None:
    """A transition that the ring has overwritten loses its priority when it is first met."""
    for row in range(len(shares)):
        found[row] = _find(tree, shares[row])
        while not valid[found[row]] and tree[ROOT] > 0:
            _set_one(tree, found[row], 0.0)
            found[row] = _find(tree, shares[row])


class PrioritizedSampler(Sampler):
    """A new transition gets the highest priority so far."""

    def __init__(self, storage: FrameStorage, opt: ReplayOptions) -> None:
        leaves = 1 << (storage.size - 1).bit_length()
        self._opt, self._tree, self._highest = opt, np.zeros(2 * leaves), 1.0
        self._priorities = self._tree[leaves:][: storage.size]
        storage.keep_note("priority", self._priorities)

    def __call__(self, storage: FrameStorage, count: int, random: np.random.Generator) -> np.ndarray:
        _draw(self._tree, storage.valid, random.random(count), found := np.empty(count, np.int64))
        return found

    def added(self, indices: np.ndarray | int) -> None:
        indices = np.atleast_1d(indices)
        _set(self._tree, indices, np.full(len(indices), self._highest))

    def columns(self, indices: np.ndarray, progress: float) -> dict[str, np.ndarray]:
        """The weights undo the bias of the sampling, wholly so by the end of the budget. A batch's highest is 1."""
        priorities, first = self._priorities[indices], self._opt.importance_exponent
        return {"importance_weight": (priorities.min() / priorities) ** (first + (1 - first) * min(progress, 1))}

    def learn(self, sample: Mapping[str, Any], td_error: Any) -> None:
        indices = sample.get("buffer_index")
        if not (isinstance(td_error, torch.Tensor) and isinstance(indices, torch.Tensor)):
            raise UsageError(
                '--prioritized needs the sample\'s "buffer_index", and an update rule that returns "td_error"'
            )
        if td_error.shape != indices.shape:
            raise UsageError(f'"td_error" must have shape {list(indices.shape)}, not {list(td_error.shape)}')
        errors = np.abs(td_error.float().numpy(force=True), dtype=float)
        if not np.isfinite(errors).all():
            raise Diverged("the loss is not finite")
        priorities = (errors + LEAST_ERROR) ** self._opt.priority_exponent
        _set(self._tree, indices.numpy(force=True), priorities)
        self._highest = max(self._highest, float(priorities.max()))

    def state_dict(self) -> dict[str, Any]:
        return {"highest": self._highest}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._highest = max(self._highest, saved["highest"])
        _sum_up(self._tree)
