"""The critic of XQC (Palenicek et al. 2025): batch norm, weights of unit norm, and a distribution over returns."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from bundles.encoders import Encoder
from bundles.linear import linear

ATOMS = 65
EVEN_UP_TO = 2.0  # the atoms are about evenly spaced up to this value, and geometrically beyond
MOMENTUM, EPS = 0.01, 1e-3


class DistributionalCritic(nn.Module):
    """Called as any Q network, it gives the mean return by its running statistics, in training mode too.

    Its atoms reach from -`limit` to `limit`.
    """

    atoms: Tensor
    norms: Any
    hidden: Any

    def __init__(
        self,
        inputs: list[dict[str, Any]],
        hidden_sizes: list[int],
        activation: str,
        action_size: int,
        limit: float,
        encoder: Any = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder or Encoder(inputs)
        sizes = [self.encoder.width + action_size, *hidden_sizes]
        self.norms = nn.ModuleList(nn.BatchNorm1d(size) for size in sizes)
        self.norms[0].bias = None  # the next norm would take it away again
        self.activation = nn.Tanh() if activation == "tanh" else nn.ReLU()
        self.hidden = nn.ModuleList(linear(a, b, bias=False) for a, b in zip(sizes, hidden_sizes, strict=False))
        self.head = nn.Linear(sizes[-1], ATOMS)
        self.reach = math.asinh(limit / EVEN_UP_TO)
        self.register_buffer("atoms", EVEN_UP_TO * torch.linspace(-self.reach, self.reach, ATOMS).sinh())
        with torch.no_grad():  # it starts out sure of a small return
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(-(self.atoms / EVEN_UP_TO).asinh().abs())
        self.project()

    @property
    def summary_of_layers(self) -> str:
        return "×".join(str(layer.out_features) for layer in self.hidden) + " with batch norm and atoms"

    def logits(self, s: Any, action: Tensor, by_batch: bool = False, remembers: bool = False) -> Tensor:
        """`by_batch` normalizes with the batch's own statistics, which it `remembers` for other calls."""
        x = torch.cat([self.encoder(s), action], dim=1)
        for depth, norm in enumerate(self.norms):
            x = self.hidden[depth - 1](x) if depth else x
            mean, variance = (norm.running_mean, norm.running_var) if remembers or not by_batch else (None, None)
            x = nn.functional.batch_norm(x, mean, variance, norm.weight, norm.bias, by_batch, MOMENTUM, EPS)
            x = self.activation(x) if depth else x
        return self.head(x)

    def mean(self, logits: Tensor) -> Tensor:
        return (logits.float().softmax(1) * self.atoms).sum(1)

    def forward(self, s: Any, action: Tensor) -> Tensor:
        return self.mean(self.logits(s, action))

    def onto_atoms(self, values: Tensor, chances: Tensor) -> Tensor:
        """Share the chance of each of [B, N] values between its two atoms, so that the mean stays."""
        values = values.clamp(self.atoms[0], self.atoms[-1])
        place = ((values / EVEN_UP_TO).asinh() / self.reach + 1) * ((ATOMS - 1) / 2)
        below = place.nan_to_num().long().clamp(0, ATOMS - 2)
        low, high = self.atoms[below], self.atoms[below + 1]
        upper = chances * (values - low) / (high - low)
        shared = chances.new_zeros(len(chances), ATOMS).scatter_add(1, below, chances - upper)
        return shared.scatter_add(1, below + 1, upper)

    @torch.no_grad()
    def project(self) -> None:
        """Batch norm ignores the size of the weights before it, so their growth would only slow down learning."""
        for layer in self.hidden:
            layer.weight.div_(layer.weight.norm(dim=1, keepdim=True).clamp(min=1e-12))
