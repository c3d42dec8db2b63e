"""One optimizer a model, each with its own learning rate."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from bundles.bundle import Bundle, output_names
from framework.errors import UsageError, suggestion
from framework.options import Options

# The rest of torch.optim needs a closure, sparse gradients or two-dimensional weights.
_NAMES = ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "Adafactor")
_KINDS = {name.lower(): getattr(torch.optim, name) for name in _NAMES}


class Optimizers:
    def __init__(self, bundle: Bundle, opt: Options, first_rate: Callable[[str], float]) -> None:
        if opt.optimizer.lower() not in _KINDS:
            hint = suggestion(opt.optimizer, _KINDS) or f"; use one of {', '.join(_KINDS)}"
            raise UsageError(f"unknown --optimizer {opt.optimizer!r}{hint}")
        self._bundle, self.opt, self._kind = bundle, opt, _KINDS[opt.optimizer.lower()]
        self._accepted = inspect.signature(self._kind).parameters
        if opt.momentum and "momentum" not in self._accepted:
            raise UsageError(f"--optimizer {opt.optimizer} ignores --momentum")
        if opt.optimizer_eps and not isinstance(getattr(self._accepted.get("eps"), "default", None), float):
            raise UsageError(f"--optimizer {opt.optimizer} ignores --optimizer_eps")
        self.rates = {key: first_rate(key) for key in bundle.trainable}
        self._built: dict[str, torch.optim.Optimizer] = {}

    def keys(self, names: Iterable[str]) -> list[str]:
        """The keys of the named models, or of all that can be trained."""
        keys = list(dict.fromkeys(map(self._bundle.key_of, names))) or list(self.rates)
        if frozen := [key for key in keys if key not in self.rates]:
            raise UsageError(f"model {frozen[0]!r} is frozen: it has no optimizer")
        return keys

    def _modules(self, keys: Iterable[str]) -> nn.Module:
        crits, models = self._bundle.crit_modules, self._bundle.models
        return nn.ModuleList(
            module
            for key in keys
            for module in (models[key], *(crits[name] for name in output_names(key) if name in crits))
        )

    def parameters(self, keys: list[str]) -> list[nn.Parameter]:
        """Those that an update of these models changes."""
        groups = [self._get(key).param_groups[0]["params"] for key in keys]
        return list(dict.fromkeys(p for group in groups for p in group if p.requires_grad))

    def buffers(self, keys: Iterable[str]) -> list[torch.Tensor]:
        return list(self._modules(keys).buffers())

    def _get(self, key: str) -> torch.optim.Optimizer:
        # Built on first use, when lazy modules have their shapes.
        if key not in self._built:
            parameters = list(self._modules([key]).parameters())
            settings = {"lr": self.rates[key], "weight_decay": self.opt.weight_decay, "momentum": self.opt.momentum}
            if self.opt.optimizer_eps:
                settings["eps"] = self.opt.optimizer_eps
            # Fused kernels assume that the state has the weight's layout, which a loaded state may not.
            if self._kind in (torch.optim.Adam, torch.optim.AdamW) and all(p.is_contiguous() for p in parameters):
                settings["fused"] = True
            accepted = {name: value for name, value in settings.items() if name in self._accepted}
            self._built[key] = self._kind([{"params": parameters}], **accepted)
        return self._built[key]

    def backward(self, loss: torch.Tensor, keys: list[str]) -> list[nn.Parameter]:
        parameters = self.parameters(keys)
        for parameter in parameters:
            parameter.grad = None
        loss.backward(inputs=parameters)  # an actor's loss passes through its critic, which needs no gradient of it
        return parameters

    def step(self, keys: list[str], parameters: list[nn.Parameter]) -> None:
        if self._bundle.gradient_modifier is not None:
            for key in keys:
                self._bundle.gradient_modifier(key, self._bundle.models[key])
        if self.opt.max_grad_norm:
            nn.utils.clip_grad_norm_(parameters, self.opt.max_grad_norm, foreach=parameters[0].is_cpu or None)
        for key in keys:
            optimizer = self._get(key)
            optimizer.param_groups[0]["lr"] = self.rates[key]
            optimizer.step()
            for parameter in optimizer.param_groups[0]["params"]:  # so that a shared layer is stepped once
                parameter.grad = None

    def reset(self, names: Iterable[str]) -> None:
        for key in self.keys(names):
            self._built.pop(key, None)

    def state_dict(self) -> dict[str, Any]:
        return {"rates": self.rates, "moments": {key: made.state_dict()["state"] for key, made in self._built.items()}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.rates.update(saved["rates"])
        self._built.clear()
        for key, moments in saved["moments"].items():
            optimizer = self._get(key)
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
