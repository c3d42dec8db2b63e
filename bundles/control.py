"""The default networks for environments, built from their spaces."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Protocol

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from bundles.blueprints import build
from bundles.encoders import Encoder, layout
from bundles.errors import BundleError
from bundles.fast_paths import EvalMode, child
from bundles.linear import linear
from bundles.memory import TRAINED_WEIGHT, require_memory

ACTIVATIONS: dict[str, Any] = {"relu": partial(nn.ReLU, inplace=True), "tanh": nn.Tanh}
# plain: as they are. scalar: [B]. bounded: through tanh. gaussian: followed by learned, state-free log deviations.
Output = Literal["plain", "scalar", "bounded", "gaussian"]


class OwnEncoder(nn.Module):
    """The user's feature extractor, whose width a batch of `examples` shows."""

    def __init__(self, module: nn.Module, examples: Any) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise BundleError(f"--encoder must return an nn.Module, not {type(module).__name__}")
        with EvalMode(module, gradients=False):
            features = module(examples)
        if not isinstance(features, Tensor) or features.ndim < 2 or not features.is_floating_point():
            raise BundleError("the module of --encoder must return a float tensor of shape [B, features]")
        self.module, self.width = module, features[0].numel()

    def forward(self, s: Any) -> Tensor:
        return self.module(s).flatten(1)


class Network(nn.Module):
    """An encoder and an MLP. It reads an action too if `action_size` is set, and gives a value too if `with_value`."""

    def __init__(
        self,
        inputs: list[dict[str, Any]],
        hidden_sizes: list[int],
        activation: str,
        width: int,
        output: Output,
        action_size: int = 0,
        with_value: bool = False,
        encoder: OwnEncoder | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.hidden, self.output = encoder or Encoder(inputs), nn.Sequential(), output
        features = self.encoder.width + action_size
        for size in hidden_sizes:
            self.hidden.extend([linear(features, size), ACTIVATIONS[activation]()])
            features = size
        self.head = nn.Linear(features, width)
        self.value = nn.Linear(features, 1) if with_value else None
        if output == "gaussian":
            self.log_std = nn.Parameter(torch.zeros(width))

    def forward(self, s: Any, action: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        x = child(self, "encoder")(s)
        x = child(self, "hidden")(x if action is None else torch.cat([x, action], dim=1))
        y = child(self, "head")(x)
        if self.output == "scalar":
            y = y.squeeze(1)
        elif self.output == "bounded":
            y = y.tanh()
        elif self.output == "gaussian":
            y = torch.cat([y, self.log_std.expand_as(y)], dim=1)
        return y if self.value is None else (y, self.value(x).squeeze(1))


class Temperature(nn.Module):
    """A positive number that an optimizer can tune."""

    def __init__(self) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.zeros(()))

    def forward(self, s: Any) -> Tensor:
        return self.log.exp()


class Settings(Protocol):
    hidden_sizes: tuple[int, ...]
    activation: str


class Networks:
    """Makes the models that update rules ask for."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        opt: Settings,
        encoder: Callable[[], OwnEncoder] | None = None,
    ) -> None:
        self._common: dict[str, Any] = {
            "inputs": layout(observation_space),
            "hidden_sizes": list(opt.hidden_sizes),
            "activation": opt.activation,
        }
        self._sizes, self._bytes, self._encoder = opt.hidden_sizes, 0, encoder
        self.continuous = isinstance(action_space, spaces.Box)
        self._width = math.prod(action_space.shape or ())
        if isinstance(action_space, spaces.MultiBinary):
            self._width *= 2  # off and on
        elif not self.continuous:
            self._width = int(np.sum(getattr(action_space, "nvec", getattr(action_space, "n", 0))))

    def _build(self, width: int, output: Output, **more: Any) -> nn.Module:
        inputs = sum(part.get("size") or sum(part.get("sizes", [1])) for part in self._common["inputs"])
        self._bytes += TRAINED_WEIGHT * sum(a * b for a, b in pairwise([inputs, *self._sizes, width]))
        require_memory(self._bytes, f"--hidden_sizes {' '.join(map(str, self._sizes))}")
        if self._encoder:  # no blueprint, since only the user's code can make it again
            return Network(**self._common, width=width, output=output, encoder=self._encoder(), **more)
        return build("control.network", **self._common, width=width, output=output, **more)

    def stochastic_policy(self, with_value: bool = False) -> nn.Module:
        """Logits or a Gaussian, at first almost the same in every state."""
        output: Output = "gaussian" if self.continuous else "plain"
        return _orthogonal(self._build(self._width, output, with_value=with_value), head_gain=0.01)

    def squashed_policy(self) -> nn.Module:
        return self._build(2 * self._width, "plain")

    def deterministic_policy(self) -> nn.Module:
        return self._build(self._width, "bounded")

    def value(self) -> nn.Module:
        return _orthogonal(self._build(1, "scalar"), head_gain=1)

    def q(self) -> nn.Module:
        return (
            self._build(1, "scalar", action_size=self._width) if self.continuous else self._build(self._width, "plain")
        )


def _orthogonal(model: nn.Module, head_gain: float) -> nn.Module:
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and not name.startswith("encoder.module"):  # it may be pretrained
            nn.init.orthogonal_(layer.weight, {"head": head_gain, "value": 1}.get(name, math.sqrt(2)))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return model
