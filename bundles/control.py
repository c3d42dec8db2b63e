"""The default networks for environments, built from their spaces."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Protocol

import numpy as np
import optree
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from bundles.blueprints import build
from bundles.distributional import DistributionalCritic
from bundles.encoders import Encoder, layout
from bundles.errors import BundleError
from bundles.fast_paths import EvalMode, child
from bundles.linear import linear
from bundles.memory import TRAINED_WEIGHT, require_memory
from bundles.precision import is_autocast
from bundles.recurrent import Memory, Sequences, unroll

ACTIVATIONS: dict[str, Any] = {"relu": partial(nn.ReLU, inplace=True), "tanh": nn.Tanh}
# plain: as they are. scalar: [B]. bounded: through tanh. gaussian: followed by learned, state-free log deviations.
# dueling: centred, and added to the value.
Output = Literal["plain", "scalar", "bounded", "gaussian", "dueling"]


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
        logits: int = 0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.encoder, self.hidden, self.output = encoder or Encoder(inputs), nn.Sequential(), output
        features = self.encoder.width + action_size
        for size in hidden_sizes:
            self.hidden.extend([linear(features, size), *[nn.LayerNorm(size)] * layer_norm, ACTIVATIONS[activation]()])
            features = size
        self.head = nn.Linear(features, width)
        self.value = nn.Linear(features, 1) if with_value else None
        if output == "gaussian":  # the first outputs may be the `logits` of an action's discrete parts
            self.log_std = nn.Parameter(torch.zeros(width - logits))

    @property
    def summary_of_layers(self) -> str:
        widths = "×".join(str(layer.out_features) for layer in self.hidden if isinstance(layer, nn.Linear))
        kinds = {type(layer) for layer in self.modules()}
        first = "your encoder, then " if OwnEncoder in kinds else "a CNN, then " if nn.Conv2d in kinds else ""
        parts = [widths, "tanh" if nn.Tanh in kinds else "relu"]
        for word, holds in (("with layer norm", nn.LayerNorm in kinds), ("with a memory", Memory in kinds)):
            if holds:
                parts.append(word)
        return f"{first}{'dueling ' if self.output == 'dueling' else ''}{' '.join(parts)}"

    def forward(self, s: Any, action: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        x = child(self, "encoder")(s)
        x = child(self, "hidden")(x if action is None else torch.cat([x, action], dim=1))
        return self._heads(x)

    def _heads(self, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        if is_autocast(x):  # bfloat16 has three digits, too few to tell the values of two actions apart
            with torch.autocast(x.device.type, enabled=False):
                return self._heads(x.float())
        y = child(self, "head")(x)
        if self.output == "scalar":
            y = y.squeeze(1)
        elif self.output == "bounded":
            y = y.tanh()
        elif self.output == "gaussian":
            y = torch.cat([y, self.log_std.expand(y.shape[0], -1)], dim=1)
        if self.value is None:
            return y
        value = self.value(x)
        return y - y.mean(1, keepdim=True) + value if self.output == "dueling" else (y, value.squeeze(1))


class RecurrentNetwork(Network):
    """With a memory between the MLP and the heads."""

    takes_sequences = True  # in place of a carry, so that only the memory runs step by step

    def __init__(self, recurrent: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.memory = Memory(recurrent, self.head.in_features)

    def initial_carry(self, batch_size: int) -> Tensor:
        return self.head.weight.new_zeros(batch_size, self.memory.width)

    def forward(self, s: Any, carry: Any) -> Any:  # type: ignore[override]
        x = self.hidden(self.encoder(s))
        x, carry = unroll(self.memory, x, carry) if isinstance(carry, Sequences) else self.memory(x, carry)
        return self._heads(x), carry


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
        encoder: Callable[[Space], OwnEncoder] | None = None,
        policy_space: Space | None = None,
    ) -> None:
        self._critic_space = observation_space
        self._policy_space = observation_space if policy_space is None else policy_space
        self._sizes, self._activation, self._bytes, self._encoder = opt.hidden_sizes, opt.activation, 0, encoder
        self._logits, means = _output_sizes(action_space)
        self.continuous, self._width = means > 0, self._logits + means

    def _build(self, space: Space, width: int, output: Output, recurrent: str | None = None, **more: Any) -> nn.Module:
        common: dict[str, Any] = {"inputs": layout(space), "hidden_sizes": list(self._sizes)}
        inputs = sum(part.get("size") or sum(part.get("sizes", [1])) for part in common["inputs"])
        self._bytes += TRAINED_WEIGHT * sum(a * b for a, b in pairwise([inputs, *self._sizes, width]))
        require_memory(self._bytes, f"--hidden_sizes {' '.join(map(str, self._sizes))}")
        more = {**common, "activation": self._activation, "width": width, "output": output, **more}
        if recurrent:
            more["recurrent"] = recurrent
        if self._encoder:  # no blueprint, since only the user's code can make it again
            return (RecurrentNetwork if recurrent else Network)(**more, encoder=self._encoder(space))
        return build("control.recurrent" if recurrent else "control.network", **more)

    def stochastic_policy(self, with_value: bool = False, recurrent: str | None = None, std: float = 1.0) -> nn.Module:
        """Logits or a Gaussian, at first almost the same in every state."""
        output: Output = "gaussian" if self.continuous else "plain"
        mixed = {"logits": self._logits} if self.continuous and self._logits else {}
        model = self._build(self._policy_space, self._width, output, recurrent, with_value=with_value, **mixed)
        if self.continuous:
            nn.init.constant_(model.get_parameter("log_std"), math.log(std))
        return _orthogonal(model, head_gain=0.01)

    def squashed_policy(self) -> nn.Module:
        return self._build(self._policy_space, 2 * self._width, "plain")

    def deterministic_policy(self) -> nn.Module:
        return self._build(self._policy_space, self._width, "bounded")

    def value(self, recurrent: str | None = None) -> nn.Module:
        return _orthogonal(self._build(self._critic_space, 1, "scalar", recurrent), head_gain=1)

    def distributional_q(self, limit: float) -> nn.Module:
        sizes: dict[str, Any] = {"hidden_sizes": list(self._sizes), "action_size": self._width, "limit": limit}
        sizes["activation"] = self._activation
        if self._encoder:
            return DistributionalCritic([], **sizes, encoder=self._encoder(self._critic_space))
        return build("control.distributional", inputs=layout(self._critic_space), **sizes)

    def q(self, dueling: bool = False, layer_norm: bool = False) -> nn.Module:
        more: dict[str, Any] = {"layer_norm": True} if layer_norm else {}  # stored blueprints must stay equal
        if self.continuous:
            return self._build(self._critic_space, 1, "scalar", action_size=self._width, **more)
        if not dueling:
            return self._build(self._critic_space, self._width, "plain", **more)
        model = self._build(self._critic_space, self._width, "dueling", with_value=True, **more)
        with torch.no_grad():  # all actions start out about as good
            model.get_parameter("head.weight").mul_(0.1)
            model.get_parameter("head.bias").zero_()
        return model


def _output_sizes(space: Space) -> tuple[int, int]:
    """The logits of an action's discrete parts, and the dimensions of its continuous ones."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        logits, means = zip(*map(_output_sizes, optree.tree_leaves(space.spaces)), strict=True)
        return sum(logits), sum(means)
    if isinstance(space, spaces.Box):
        return 0, math.prod(space.shape)
    if isinstance(space, spaces.MultiBinary):
        return 2 * math.prod(space.shape), 0  # off and on
    return int(np.sum(getattr(space, "nvec", getattr(space, "n", 0)))), 0


def _orthogonal(model: nn.Module, head_gain: float) -> nn.Module:
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and not name.startswith("encoder.module"):  # it may be pretrained
            nn.init.orthogonal_(layer.weight, {"head": head_gain, "value": 1}.get(name, math.sqrt(2)))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return model
