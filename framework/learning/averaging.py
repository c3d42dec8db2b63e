"""`--ema`: an exponential moving average of the weights, as torch's AveragedModel keeps it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class WeightAverage:
    """A weight's average starts at its first step. Buffers are not averaged."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._averages: dict[nn.Parameter, Tensor] = {}
        self._trained: dict[nn.Parameter, Tensor] = {}  # set aside while the averages are in their place

    @torch.no_grad()
    def update(self, weights: list[nn.Parameter], decay: float) -> None:
        if known := [weight for weight in weights if weight in self._averages]:
            get_ema_multi_avg_fn(decay)([self._averages[weight] for weight in known], known, None)
        if len(known) < len(weights):
            self._averages |= {weight: weight.clone() for weight in weights if weight not in self._averages}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        if self._trained or not self._averages:
            yield
            return
        self._trained = {weight: weight.detach().clone() for weight in self._averages}
        try:
            _copy(self._averages)
            yield
        finally:
            _copy(self._trained)
            self._trained = {}

    def forget(self) -> None:
        """When other weights are loaded, unless those only stand in for the averages."""
        if not self._trained:
            self._averages = {}

    def state_dict(self) -> dict[str, Any]:
        """With the trained weights, since the models of a checkpoint are the averaged ones."""
        return {
            name: (self._averages[weight], self._trained.get(weight, weight.detach()))
            for name, weight in self._module.named_parameters()
            if weight in self._averages
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        weights = dict(self._module.named_parameters())
        self._averages = {weights[name]: pair[0].to(weights[name], copy=True) for name, pair in saved.items()}
        _copy({weights[name]: trained for name, (_, trained) in saved.items()})


@torch.no_grad()
def _copy(values: Mapping[nn.Parameter, Tensor]) -> None:
    for weight, value in values.items():
        weight.copy_(value)
