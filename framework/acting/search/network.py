"""A Bundle as search sees it: observations in, logits and values out, all as NumPy arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bundles import Bundle, BundleError
from bundles.folding import foldable_parts, folded
from framework.acting.distributions import ILLEGAL
from framework.errors import Diverged

Evaluate = Callable[[np.ndarray], tuple[np.ndarray, ...]]
WORTH_FOLDING = 16  # positions


def padded_size(count: int) -> int:
    """Convolution libraries prepare for each new batch size, so there are only eight for each power of two."""
    step = 1 << max(count.bit_length() - 4, 0)
    return -(-count // step) * step


class Network:
    """`next_logits` picks the logits of the next move from the policy's output. With no value model, values are 0.

    `bfloat16` is for the built-in networks, and None leaves it to the hardware.
    """

    def __init__(
        self,
        bundle: Bundle,
        device: torch.device,
        num_actions: int,
        next_logits: Callable[[Tensor], Tensor],
        bfloat16: bool | None = False,
    ) -> None:
        self.bundle, self._device, self._num_actions = bundle, device, num_actions
        self._next_logits, self._bfloat16 = next_logits, bfloat16
        self._names = ["policy", *["value"] * ("value" in bundle)]
        models = {bundle.models[bundle.key_of(name)] for name in self._names}
        self._foldable = foldable_parts(*models)

    @contextmanager
    def evaluating(self, positions: int, *extras: str) -> Iterator[Evaluate]:
        """For about so many positions, during which the weights must not change. `extras` follow the values."""
        with self.bundle.inference(), folded(self._foldable if positions >= WORTH_FOLDING else [], self._bfloat16):
            yield partial(self._evaluate, extras)

    def _evaluate(self, extras: tuple[str, ...], obs: np.ndarray) -> tuple[np.ndarray, ...]:
        if not (count := len(obs)):
            return np.empty((0, self._num_actions), np.float32), *[np.empty(0, np.float32)] * (1 + len(extras))
        if spare := padded_size(count) - count:
            obs = np.concatenate([obs, obs[:spare]])
        outputs = self.bundle(torch.from_numpy(obs).to(self._device), *self._names, *extras)
        logits = np.maximum(_array(self._logits(outputs["policy"]))[:count], np.float32(ILLEGAL))
        values = _array(outputs["value"])[:count] if "value" in outputs else np.zeros(count, np.float32)
        if not (np.isfinite(logits).all() and np.isfinite(values).all()):  # kernels would find no best action
            raise Diverged("the network's output is not finite")
        return logits, values.clip(-1, 1), *(_array(outputs[name])[:count] for name in extras)

    def _logits(self, output: Tensor) -> Tensor:
        if (logits := self._next_logits(output)).shape[1:] != (self._num_actions,):
            raise BundleError(f"'policy' returned shape {list(output.shape)}, not [B, {self._num_actions}]")
        return logits


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.float().numpy(force=True))
