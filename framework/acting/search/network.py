"""A Bundle as search sees it: observations in, logits and values out, all as NumPy arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bundles import Bundle, BundleError
from bundles.folding import foldable_parts, folded
from bundles.games import OTHER_VALUES
from forward_models.games.base import BatchedGame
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

    In a duel, a position has one value, from -1 to 1. Otherwise it has a row of them in the game's units: what is still
    to come for the mover and, if the bundle has `other_values`, for each player after the mover.

    `bfloat16` is for the built-in networks, and None leaves it to the hardware.
    """

    def __init__(
        self,
        bundle: Bundle,
        device: torch.device,
        num_actions: int,
        next_logits: Callable[[Tensor], Tensor],
        bfloat16: bool | None = False,
        is_duel: bool = True,
    ) -> None:
        self.bundle, self._device, self._num_actions = bundle, device, num_actions
        self._next_logits, self._bfloat16 = next_logits, bfloat16
        self._is_duel = is_duel
        self._values = [name for name in (("value",) if is_duel else ("value", OTHER_VALUES)) if name in bundle]
        self._names = ["policy", *self._values]
        models = {bundle.models[bundle.key_of(name)] for name in self._names}
        self._foldable = foldable_parts(*models)

    def obstacle_to_search(self, game: BatchedGame) -> str | None:
        if game.hidden:
            return (
                f"{game.name} has hidden information, which a search would read: "
                "train it with --optim ppo, and play it without --simulations"
            )
        if not game.is_duel and game.num_players > 1 and OTHER_VALUES not in self._values:
            return (
                f"a search in {game.name} needs a value for each player, and this network has no output "
                f"{OTHER_VALUES!r}. The default network of --optim alphazero has it"
            )
        return None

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
        values = self._values_of(outputs, len(obs))[:count]
        if not (np.isfinite(logits).all() and np.isfinite(values).all()):  # kernels would find no best action
            raise Diverged("the network's output is not finite")
        values = values.clip(-1, 1) if self._is_duel else values
        return logits, values, *(_array(outputs[name])[:count] for name in extras)

    def _values_of(self, outputs: dict[str, Tensor], count: int) -> np.ndarray:
        if not self._values:
            return np.zeros(count, np.float32)
        if self._is_duel:
            return _array(outputs["value"])
        columns = [outputs[name].reshape(count, -1) for name in self._values]
        return _array(torch.cat(columns, 1) / self.bundle.reward_scaling.factor)

    def _logits(self, output: Tensor) -> Tensor:
        if (logits := self._next_logits(output)).shape[1:] != (self._num_actions,):
            raise BundleError(f"'policy' returned shape {list(output.shape)}, not [B, {self._num_actions}]")
        return logits


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.float().numpy(force=True))
