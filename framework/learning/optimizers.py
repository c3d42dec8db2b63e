"""One optimizer a model, each with its own learning rate."""

import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bundles.bundle import Bundle, output_names
from bundles.fast_paths import clip_grad_norm_
from framework.config.flags import Trait, flag
from framework.config.options import Options, view
from framework.config.run import OptimizerOptions
from framework.errors import UsageError, suggestion
from framework.learning.fast_optimizers import Adam, Muon, Stepper, TorchOptimizer

# The rest of torch.optim needs a closure, sparse gradients or two-dimensional weights.
_NAMES = ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "Adafactor")
_KINDS: dict[str, Any] = {name.lower(): getattr(torch.optim, name) for name in _NAMES} | {"muon": Muon}


@dataclass
class CriticOptions:
    """The critic's optimizer."""

    critic_alpha: float | None = flag(
        None, "the learning rate of the critics; --alpha by default", Trait.OPTIMIZER | Trait.RATE, ge=0
    )
    critic_warmup: int = flag(0, "samples, after any --warmup, in which only the critics learn", ge=0)


def is_critic(key: str) -> bool:
    return all(re.fullmatch(r"(q|value)\d*", name) for name in output_names(key))


def first_rates(keys: Iterable[str], alpha: float, critic_alpha: float | None = None) -> dict[str, float]:
    return {key: critic_alpha if is_critic(key) and critic_alpha is not None else alpha for key in keys}


class Optimizers:
    def __init__(self, bundle: Bundle, options: Options) -> None:
        opt, critics = view(options, OptimizerOptions), view(options, CriticOptions)
        if opt.optimizer.lower() not in _KINDS:
            hint = suggestion(opt.optimizer, _KINDS) or f"; use one of {', '.join(_KINDS)}"
            raise UsageError(f"unknown --optimizer {opt.optimizer!r}{hint}")
        self._bundle, self.opt, self._kind = bundle, opt, _KINDS[opt.optimizer.lower()]
        self._accepted = dict(inspect.signature(self._kind).parameters)
        if opt.momentum and "momentum" not in self._accepted:
            raise UsageError(f"--optimizer {opt.optimizer} ignores --momentum")
        if opt.optimizer_eps and not isinstance(getattr(self._accepted.get("eps"), "default", None), float):
            raise UsageError(f"--optimizer {opt.optimizer} ignores --optimizer_eps")
        self.rates = first_rates(bundle.trainable, opt.alpha, critics.critic_alpha)
        self.undecayed: dict[tuple[str, float], float] = {}  # for a rate that a schedule left, what it was
        self.held: set[str] = set()  # models that do not move for now
        self._reentrant: dict[tuple[str, ...], bool] = {}
        self._built: dict[str, Stepper] = {}
        self._weights: dict[str, list[nn.Parameter]] = {}

    def keys(self, names: Iterable[str]) -> list[str]:
        """The keys of the named models, or of all that can be trained."""
        keys = list(dict.fromkeys(map(self._bundle.key_of, names))) or list(self.rates)
        if frozen := [key for key in keys if key not in self.rates]:
            raise UsageError(f"model {frozen[0]!r} is frozen: it has no optimizer")
        return keys

    def _with_criteria(self, keys: Iterable[str]) -> nn.Module:
        crits, models = self._bundle.crit_modules, self._bundle.models
        return nn.ModuleList(
            module
            for key in keys
            for module in (models[key], *(crits[name] for name in output_names(key) if name in crits))
        )

    def _weights_of(self, key: str) -> list[nn.Parameter]:
        if key not in self._weights:
            self._weights[key] = list(self._with_criteria([key]).parameters())
        return self._weights[key]

    def parameters(self, keys: list[str]) -> list[nn.Parameter]:
        """Those that an update of these models changes."""
        weights = (weight for key in keys for weight in self._weights_of(key))
        return list({id(p): p for p in weights if p.requires_grad and not nn.parameter.is_lazy(p)}.values())

    def buffers(self, keys: Iterable[str]) -> list[Tensor]:
        return list(self._with_criteria(keys).buffers())

    def _stepper(self, key: str) -> Stepper:
        # Built on first use, when lazy modules have their shapes.
        if key not in self._built:
            opt, weights = self.opt, self._weights_of(key)
            given = {"weight_decay": opt.weight_decay, "momentum": opt.momentum, "eps": opt.optimizer_eps}
            settings = {name: value for name, value in given.items() if name in self._accepted and value is not None}
            if opt.optimizer.lower() == "muon":
                self._built[key] = Muon(weights, **settings)
            elif self._kind in (torch.optim.Adam, torch.optim.AdamW) and Adam.can_move(weights):
                self._built[key] = Adam(weights, self._kind is torch.optim.AdamW, **settings)
            else:
                self._built[key] = TorchOptimizer(self._kind([{"params": weights}], lr=self.rates[key], **settings))
        return self._built[key]

    def backward(self, loss: Tensor, keys: list[str]) -> list[nn.Parameter]:
        parameters = self.parameters(keys)
        for parameter in parameters:
            parameter.grad = None
        if (known := tuple(keys)) not in self._reentrant:
            self._reentrant[known] = _has_reentrant_checkpoint(loss)
        if parameters:
            # An actor's loss passes through its critic, which needs no gradient of it.
            loss.backward(inputs=None if self._reentrant[known] else parameters)
        elif not any(parameter.requires_grad for parameter in self._bundle.parameters()):
            raise UsageError("no parameter of the bundle requires a gradient, so there is nothing to train")
        return parameters

    def step(self, keys: list[str], parameters: list[nn.Parameter]) -> None:
        if self._bundle.gradient_modifier is not None:
            for key in keys:
                self._bundle.gradient_modifier(key, self._bundle.models[key])
        if self.opt.max_grad_norm:
            clip_grad_norm_(parameters, self.opt.max_grad_norm)
        for key in keys:
            if key not in self.held:
                self._stepper(key).step(self.rates[key])
            for parameter in self._weights_of(key):  # so that a shared layer is stepped once
                parameter.grad = None

    def reset(self, names: Iterable[str]) -> None:
        for key in self.keys(names):
            self._built.pop(key, None)
            self._weights.pop(key, None)

    def state_dict(self) -> dict[str, Any]:
        return {"rates": self.rates, "moments": {key: made.state_dict() for key, made in self._built.items()}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.rates.update(saved["rates"])
        self._built.clear()
        for key, moments in saved["moments"].items():
            self._stepper(key).load_state_dict(moments)


def _has_reentrant_checkpoint(loss: Tensor) -> bool:
    """Activation checkpointing in that form refuses a backward pass for some of the weights only."""
    nodes, seen = [loss.grad_fn], set()
    for node in nodes:
        if node is not None and node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
    return any(type(node).__name__ == "CheckpointFunctionBackward" for node in seen)
