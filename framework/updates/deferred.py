"""The modules that an algorithm needs in order to run, but not to declare its flags. Each loads when first used."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name
        self._module: ModuleType | None = None

    def __getattr__(self, attribute: str) -> Any:
        if self._module is None:
            self._module = import_module(self._name)
        return getattr(self._module, attribute)


if TYPE_CHECKING:
    import torch
    from torch import nn

    import bundles
    from framework.acting import distributions
    from framework.updates import distributional, losses, off_policy, on_policy, returns
else:
    torch = _Deferred("torch")
    nn = _Deferred("torch.nn")
    bundles = _Deferred("bundles")
    distributions = _Deferred("framework.acting.distributions")
    distributional = _Deferred("framework.updates.distributional")
    losses = _Deferred("framework.updates.losses")
    off_policy = _Deferred("framework.updates.off_policy")
    on_policy = _Deferred("framework.updates.on_policy")
    returns = _Deferred("framework.updates.returns")

__all__ = ["bundles", "distributional", "distributions", "losses", "nn", "off_policy", "on_policy", "returns", "torch"]
