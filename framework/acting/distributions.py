"""Distributions over actions, made from a model's output. They work in the networks' units: see action_codec.py."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from bundles import BundleError
from framework.capture.hooks import recording

ILLEGAL = -1e30  # not -inf, which would make the entropy 0 × ∞
LOG_STD_RANGE = (-20.0, 2.0)
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    """Over logits or Q values. With `sizes`, the output holds one independent choice after another."""

    def __init__(self, output: Tensor, mask: Tensor | None, temperature: float, sizes: list[int] | None) -> None:
        self._sizes, self._mask, self._temperature = sizes, mask, temperature
        self._output = self._by_choice(output)
        self._legal = self._output if mask is None else self._by_choice(output.masked_fill(~mask, ILLEGAL))
        self._cached: Tensor | None = None

    def _by_choice(self, flat: Tensor) -> Tensor:
        if self._sizes is None:
            return flat
        parts = flat.split(self._sizes, dim=-1)
        return torch.stack([nn.functional.pad(p, (0, max(self._sizes) - p.shape[-1]), value=ILLEGAL) for p in parts], 1)

    def _total(self, per_choice: Tensor) -> Tensor:
        return per_choice if self._sizes is None else per_choice.sum(-1)

    def _log_probs(self) -> Tensor:
        if self._cached is None or self._cached.requires_grad != self._legal.requires_grad:
            plain = not recording() and self._temperature == 1
            logits = self._legal if plain else (self._legal / self._temperature).clamp(min=ILLEGAL)
            self._cached = logits.log_softmax(-1)
        return self._cached

    def mode(self) -> Tensor:
        return self._legal.argmax(-1)

    def sample(self) -> Tensor:
        return _draw(self._log_probs().exp())

    def uniform(self) -> Tensor:
        return _draw((self._legal != ILLEGAL).float())

    def favourite(self, preferences: Tensor) -> Tensor:
        """The legal action with the highest preference, of which there is one for each output."""
        return self._by_choice(preferences).masked_fill(self._legal == ILLEGAL, ILLEGAL).argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self._total(self._log_probs().gather(-1, action.unsqueeze(-1)).squeeze(-1))

    def entropy(self) -> Tensor:
        log_probs = self._log_probs()
        return -self._total((log_probs.exp() * log_probs).sum(-1))

    def mean_log_prob(self) -> Tensor:
        """Over the legal choices."""
        log_probs = self._log_probs()
        is_legal = log_probs > ILLEGAL / 2
        return self._total(log_probs.where(is_legal, 0).sum(-1) / is_legal.sum(-1))

    def divergence_from(self, other: "Categorical") -> Tensor:
        """KL(self, other), for one with the same mask."""
        log_probs = self._log_probs()
        return self._total((log_probs.exp() * (log_probs - other._log_probs())).sum(-1))

    def score(self, action: Tensor) -> Tensor:
        """The output at `action`: its Q value. For several choices, the mean of theirs."""
        chosen = self._output.gather(-1, action.unsqueeze(-1)).squeeze(-1)
        return chosen if self._sizes is None else chosen.mean(-1)


def _draw(weights: Tensor) -> Tensor:
    # An exponential race: several times quicker than torch.multinomial on small batches, and it does not synchronize.
    return (weights / torch.empty_like(weights).exponential_().clamp_(min=1e-30)).argmax(-1)


class Gaussian:
    """The output is the means, then the logarithms of the standard deviations."""

    outputs = 2

    def __init__(self, output: Tensor, spread: Tensor | float) -> None:
        self.mean, log_std = output.chunk(2, dim=-1)
        self.log_std = log_std.clamp(*LOG_STD_RANGE)
        if isinstance(spread, Tensor):  # while recording
            self.log_std = self.log_std + spread.log()
        elif spread != 1:
            self.log_std = self.log_std + math.log(spread)

    def mode(self) -> Tensor:
        return self.mean

    def sample(self) -> Tensor:
        return torch.addcmul(self.mean, self.log_std.exp(), torch.randn_like(self.mean))

    def uniform(self) -> Tensor:
        return torch.empty_like(self.mean).uniform_(-1, 1)

    def log_prob(self, action: Tensor) -> Tensor:
        return -(0.5 * ((action - self.mean) / self.log_std.exp()).square() + self.log_std + _HALF_LOG_2PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _HALF_LOG_2PI)).sum(-1)


class Mixed:
    """Independent `choices` and Gaussian `dimensions`. The output holds the logits, and then a Gaussian's."""

    def __init__(self, output: Tensor, temperature: float, choices: list[int], dimensions: int) -> None:
        logits = sum(choices)
        if output.shape[1:] != (logits + 2 * dimensions,):
            raise BundleError(
                f"'policy' returned shape {list(output.shape)}, not [B, {logits + 2 * dimensions}]: {logits} logits, "
                f"{dimensions} means, and as many log standard deviations"
            )
        self._parts: list[tuple[Any, slice, torch.dtype]] = []
        if choices:
            categorical = Categorical(output[:, :logits], None, temperature, choices)
            self._parts.append((categorical, slice(len(choices)), torch.int64))
        if dimensions:
            self._parts.append((Gaussian(output[:, logits:], temperature), slice(len(choices), None), output.dtype))

    def mode(self) -> Tensor:
        return torch.cat([part.mode().float() for part, _, _ in self._parts], 1)

    def sample(self) -> Tensor:
        return torch.cat([part.sample().float() for part, _, _ in self._parts], 1)

    def log_prob(self, action: Tensor) -> Tensor:
        return torch.stack([part.log_prob(action[:, place].to(dtype)) for part, place, dtype in self._parts]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part, _, _ in self._parts]).sum(0)

    def uniform(self) -> Tensor:
        return torch.cat([part.uniform().float() for part, _, _ in self._parts], 1)


class SquashedGaussian:
    """tanh of a Gaussian (Haarnoja et al. 2018, appendix C)."""

    outputs = 2

    def __init__(self, output: Tensor, spread: float) -> None:
        self.gaussian = Gaussian(output, spread)

    def mode(self) -> Tensor:
        return self.gaussian.mean.tanh()

    def sample(self) -> Tensor:
        return self.gaussian.sample().tanh()

    def squash(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """The action for a draw of the Gaussian, and its log density."""
        log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))  # log(1 - tanh²), without overflow
        return raw.tanh(), self.gaussian.log_prob(raw) - log_slope.sum(-1)


class Deterministic:
    """The output is the action; a sample adds Gaussian noise."""

    outputs = 1

    def __init__(self, output: Tensor, spread: float) -> None:
        self._action, self._spread = output, spread

    def mode(self) -> Tensor:
        return self._action.clamp(-1, 1)

    def sample(self) -> Tensor:
        return self.mode().add(torch.randn_like(self._action), alpha=self._spread).clamp(-1, 1)


# Over Box actions. `outputs` counts for each dimension of the action, and `spread` multiplies the standard deviation.
Continuous = type[Gaussian | SquashedGaussian | Deterministic] | None
