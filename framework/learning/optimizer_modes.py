"""Optimizers with `train()` and `eval()`, such as schedule-free ones, whose `eval()` puts other weights in place."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class OptimizerModes:
    """The way back from `eval()` rounds the weights. So they are set aside, and tests and saves leave no trace."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._optimizers: list[Any] = []
        self._trained: dict[nn.Parameter, Tensor] | None = None  # in eval mode
        self.at_rest = False  # in eval mode after a run, until the next update

    def add(self, optimizer: Any) -> None:
        if all(callable(getattr(optimizer, name, None)) for name in ("train", "eval")):
            self._optimizers.append(optimizer)
            optimizer.train()

    def __bool__(self) -> bool:
        return bool(self._optimizers)

    def _weights(self) -> list[nn.Parameter]:
        groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
        return [weight for group in groups for weight in group["params"] if not nn.parameter.is_lazy(weight)]

    def _eval(self) -> None:
        self._trained = {weight: weight.detach().clone() for weight in self._weights()}
        for optimizer in self._optimizers:
            optimizer.eval()

    @torch.no_grad()
    def _train(self, weights: Mapping[nn.Parameter, Tensor]) -> None:
        for optimizer in self._optimizers:
            optimizer.train()
        for weight, value in weights.items():
            weight.copy_(value)
        self._trained, self.at_rest = None, False

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        if self._trained is not None or not self:
            yield
            return
        self._eval()
        try:
            yield
        finally:
            self._train(self._trained or {})

    def rest(self) -> None:
        """Leave the models with the weights that were tested."""
        if self and self._trained is None:
            self._eval()
            self.at_rest = True

    def wake(self) -> None:
        """The user may have changed the weights since, so the optimizers find their own way back."""
        if self.at_rest:
            self._train({})

    def state_dict(self) -> dict[str, Tensor]:
        """The weights of training, since the models of a checkpoint are those of `eval()`."""
        trained = self._trained or {weight: weight.detach() for weight in self._weights()}
        return {name: trained[weight] for name, weight in self._module.named_parameters() if weight in trained}

    def load_state_dict(self, saved: Mapping[str, Tensor]) -> None:
        weights = dict(self._module.named_parameters())
        self._train({weights[name]: value.clone() for name, value in saved.items()})
