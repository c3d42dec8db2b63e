"""One optimizer a model, each with its own learning rate."""

import inspect
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bundles.bundle import Bundle
from bundles.outputs import output_names
from framework.capture.hooks import live, recording, refuse
from framework.config.defaults import Data
from framework.config.options import Options, chosen, origin_of, view
from framework.config.rules import CriticOptions
from framework.config.run import OptimizerOptions
from framework.config.settle import expected
from framework.errors import UsageError, suggestion
from framework.learning.averaging import WeightAverage
from framework.learning.fast_optimizers import Adam, Muon, Stepper, TorchOptimizer
from framework.learning.optimizer_modes import OptimizerModes
from framework.learning.own_optimizers import SETTINGS, OwnOptimizer, by_model, is_made, make_optimizer

# The rest of torch.optim needs a closure, sparse gradients or two-dimensional weights.
_NAMES = ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "Adafactor")
_KINDS: dict[str, Any] = {name.lower(): getattr(torch.optim, name) for name in _NAMES} | {"muon": Muon}


def is_critic(key: str) -> bool:
    return all(re.fullmatch(r"(q|value)\d*", name) for name in output_names(key))


def first_rates(keys: Iterable[str], alpha: float, critic_alpha: float | None = None) -> dict[str, float]:
    return {key: critic_alpha if is_critic(key) and critic_alpha is not None else alpha for key in keys}


class Optimizers:
    """`optimizer` and `scheduler` are the user's own, for all models or by name."""

    def __init__(self, bundle: Bundle, options: Options, optimizer: Any = None, scheduler: Any = None) -> None:
        self._bundle, self.brought = bundle, (optimizer, scheduler)
        self._makers = by_model(bundle, optimizer, "optimizer")
        self.schedulers = by_model(bundle, scheduler, "scheduler")
        self.average, self.modes = WeightAverage(bundle), OptimizerModes(bundle)
        self.undecayed: dict[tuple[str, float], float] = {}  # for a rate that a schedule left, what it was
        # Of the latest step of the model that acts, before any clipping. It is written in place, for compiled graphs.
        self.gradient_norm = torch.zeros((), device=bundle.reward_scaling.count.device)
        actor, is_logged = options.actor, origin_of(options).job.data is Data.ENVIRONMENT
        self._measured = bundle.key_of(actor) if is_logged and actor in bundle else None
        self.held: set[str] = set()  # models that do not move for now
        self.set_by_user: set[str] = set()  # the keys of such rates
        self._reentrant: dict[tuple[str, ...], bool] = {}
        self._built: dict[str, Stepper] = {}
        self._own: dict[str, OwnOptimizer] = {}
        self._own_keys = list(self._makers | self.schedulers)
        self._weights: dict[str, list[nn.Parameter]] = {}
        self._rates: dict[str, float] = {}
        self._first_rates: dict[str, float] = {}
        self._reported: dict[str, float] = {}  # the rates of `_own`, when they were last read
        self.are_all_own = set(self._own_keys) == set(bundle.trainable)
        self.configure(options)

    def configure(self, options: Options) -> None:
        """Read the options again. A rate that has been set since stays."""
        opt, critics = view(options, OptimizerOptions), view(options, CriticOptions)
        if opt.optimizer.lower() not in _KINDS:
            hint = suggestion(opt.optimizer, _KINDS) or f"; use one of {', '.join(_KINDS)}"
            raise UsageError(f"unknown --optimizer {opt.optimizer!r}{hint}")
        self._options, self.opt, self._kind = options, opt, _KINDS[opt.optimizer.lower()]
        self._accepted = dict(inspect.signature(self._kind).parameters)
        if opt.momentum and "momentum" not in self._accepted and not self._makers:
            raise UsageError(f"--optimizer {opt.optimizer} ignores --momentum")
        if opt.optimizer_eps and not isinstance(getattr(self._accepted.get("eps"), "default", None), float):
            raise UsageError(f"--optimizer {opt.optimizer} ignores --optimizer_eps")
        if self.schedulers and opt.schedule != "constant" and chosen(options, "schedule"):
            raise UsageError(f"--schedule {opt.schedule} and scheduler= would both set the learning rate: drop one")
        before = self._first_rates
        self._first_rates = first_rates(self._bundle.trainable, expected(options, "alpha"), critics.critic_alpha)
        for key, rate in self._first_rates.items():
            if key not in self._own and key not in self.set_by_user and self._rates.get(key) == before.get(key):
                self._rates[key] = rate

    @property
    def rates(self) -> dict[str, float]:
        """By key. A change to it reaches the user's optimizers, and a change in those shows here."""
        refuse("it reads or sets a learning rate")
        for key in self._own_keys:
            own = self._own.get(key) or self._make_own(key)
            if self._rates[key] not in (self._reported[key], own.rate):
                own.rate = self._rates[key]
        for key, own in self._own.items():
            self._rates[key] = self._reported[key] = own.rate
        return self._rates

    def _make_own(self, key: str) -> OwnOptimizer:
        given, scheduler, weights = self._makers.get(key), self.schedulers.get(key), list(self._weights_of(key))
        values = {name: getattr(self.opt, name) for name in (*SETTINGS, "optimizer")}
        values["alpha"] = self._first_rates[key]
        asked = {name: value for name, value in values.items() if chosen(self._options, name)}
        if given is None:
            given = getattr(scheduler, "optimizer", None) or self._torch_optimizer(key)
        elif not is_made(given):
            given = make_optimizer(given, weights, asked)
        shared = next((own for own in self._own.values() if own.optimizer is given), None)
        own = shared or OwnOptimizer(given, scheduler)
        if weights and set(weights).isdisjoint(p for group in given.param_groups for p in group["params"]):
            raise UsageError(f"the optimizer has none of the weights of {key!r}: give it by name, or give a function")
        if shared is None:
            self.modes.add(given)
        if len(self._makers) == len(self._rates):  # else the flags are for the other models
            own.warn_of_unused(asked)
        self._own[key] = own
        self._rates[key] = self._reported[key] = own.rate
        return own

    @property
    def own(self) -> list[OwnOptimizer]:
        return list(dict.fromkeys(self._own[key] for key in self.rates if key in self._own))

    @contextmanager
    def tested_weights(self) -> Iterator[None]:
        """Within it, the models have the weights to test and to save, which may not be those that are trained."""
        with self.modes.evaluating(), self.average.in_place():
            yield

    def keys(self, names: Iterable[str]) -> list[str]:
        """The keys of the named models, or of all that can be trained."""
        keys = list(dict.fromkeys(map(self._bundle.key_of, names))) or list(self._rates)
        if frozen := [key for key in keys if key not in self._rates]:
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

    def require_same_layers(self) -> None:
        """A layer that was added after the first update would never learn."""
        for key, known in self._weights.items():
            if any(each.requires_grad for each in set(self._with_criteria([key]).parameters()) - set(known)):
                raise UsageError(
                    f"model {key!r} has gained weights that its optimizer lacks: "
                    "after adding or replacing a layer, call agent.reset_optimizer()"
                )

    def buffers(self, keys: Iterable[str]) -> list[Tensor]:
        return list(self._with_criteria(keys).buffers())

    def _settings(self) -> dict[str, Any]:
        given = {"weight_decay": self.opt.weight_decay, "momentum": self.opt.momentum, "eps": self.opt.optimizer_eps}
        return {name: value for name, value in given.items() if name in self._accepted and value is not None}

    def _torch_optimizer(self, key: str) -> torch.optim.Optimizer:
        if self._kind is Muon:
            raise UsageError("scheduler= needs an optimizer of torch's, not --optimizer muon: use --schedule")
        return self._kind([{"params": self._weights_of(key)}], lr=self._rates[key], **self._settings())

    def _stepper(self, key: str) -> Stepper:
        # Built on first use, when lazy modules have their shapes.
        if key not in self._built:
            weights = self._weights_of(key)
            if self._kind is Muon:
                self._built[key] = Muon(weights, **self._settings())
            elif self._kind in (torch.optim.Adam, torch.optim.AdamW) and Adam.can_move(weights):
                self._built[key] = Adam(weights, self._kind is torch.optim.AdamW, **self._settings())
            else:
                self._built[key] = TorchOptimizer(self._torch_optimizer(key))
        return self._built[key]

    def can_be_captured(self, keys: list[str]) -> bool:
        """Whether their step is tensor arithmetic alone. Any other runs eagerly, between compiled graphs."""
        opt = self.opt
        plain = self._bundle.gradient_modifier is None and opt.accumulate == 1 and opt.ema is None
        return plain and not (self._own_keys or self.held) and all(type(self._stepper(key)) is Adam for key in keys)

    def context(self) -> Hashable:
        return *self._built.values(), bool(self.held), self._bundle.gradient_modifier is None

    def is_reentrant(self, loss: Tensor, keys: list[str]) -> bool:
        if (known := tuple(keys)) not in self._reentrant:
            self._reentrant[known] = _has_reentrant_checkpoint(loss)
        return self._reentrant[known]

    def backward(self, loss: Tensor, parameters: list[nn.Parameter], keys: list[str], again: bool = False) -> None:
        """Add to their gradients, and to no others: an actor's loss passes through its critic, too."""
        if not self.is_reentrant(loss, keys):
            loss.backward(inputs=parameters, retain_graph=again)
            return
        others = {weight: weight.grad for weight in set(self._bundle.parameters()) - set(parameters)}
        for weight in others:
            weight.grad = None
        loss.backward(retain_graph=again)
        for weight, gradient in others.items():
            weight.grad = gradient

    def step(self, keys: list[str], parameters: list[nn.Parameter]) -> None:
        if self._bundle.gradient_modifier is not None:
            for key in keys:
                self._bundle.gradient_modifier(key, self._bundle.models[key])
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if gradients and (self._measured in keys or self.opt.max_grad_norm):
            norm = _norm(gradients)
            if self._measured in keys:
                self.gradient_norm.copy_(norm)
            if self.opt.max_grad_norm:
                _clip(parameters, gradients, norm, self.opt.max_grad_norm)
        rates = {key: live(partial(self._rates.__getitem__, key)) for key in keys} if recording() else self.rates
        stepped = []
        for key in keys if self.held else ():
            if key in self.held and key in self._own:  # its optimizer may be a critic's too
                self._clear(key)
        for key in keys:
            if key not in self.held and (stepper := self._own.get(key) or self._stepper(key)) not in stepped:
                stepper.step(rates[key])
                stepped.append(stepper)
            self._clear(key)  # so that a shared layer is stepped once
        if self.opt.ema is not None:
            self.average.update(parameters, self.opt.ema)

    def _clear(self, key: str) -> None:
        for parameter in self._weights_of(key):
            parameter.grad = None

    def reset(self, names: Iterable[str]) -> None:
        for key in self.keys(names):
            self._built.pop(key, None)
            self._weights.pop(key, None)
            if key in self._own:
                self._own[key].optimizer.state.clear()

    def state_dict(self) -> dict[str, Any]:
        saved = {"rates": self.rates, "moments": {key: made.state_dict() for key, made in self._built.items()}}
        own = {key: {"kinds": each.kinds, **each.state_dict()} for key, each in self._own.items()}
        saved["gradient_norm"] = self.gradient_norm
        return saved | {"own": own, "average": self.average.state_dict(), "modes": self.modes.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for key in self.rates:
            theirs, ours = saved.get("own", {}).get(key, {}), self._own.get(key)
            then, now = (kinds or "a built-in optimizer" for kinds in (theirs.get("kinds"), ours and ours.kinds))
            if then != now:
                raise UsageError(f"the run was saved with {then} for {key!r}, but now it has {now}")
            if ours:
                ours.load_state_dict(theirs)
                self._reported[key] = ours.rate
        self._rates.update(saved["rates"])
        self.gradient_norm.fill_(float(saved.get("gradient_norm", 0)))
        self._built.clear()
        for key, moments in saved["moments"].items():
            self._stepper(key).load_state_dict(moments)
        self.average.load_state_dict(saved.get("average", {}))
        self.modes.load_state_dict(saved.get("modes", {}))


def _norm(gradients: list[Tensor]) -> Tensor:
    gradients = [each.coalesce().values() if each.is_sparse else each for each in gradients]
    if recording() or gradients[0].is_cpu:
        return torch.linalg.vector_norm(torch.stack(list(map(torch.linalg.vector_norm, gradients))))
    return nn.utils.get_total_norm(gradients)


def _clip(parameters: list[nn.Parameter], gradients: list[Tensor], norm: Tensor, limit: Tensor | float) -> None:
    """The limit is a tensor while it is recorded, which torch's function does not take."""
    if isinstance(limit, Tensor):
        factor = (limit / (norm + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factor)
    elif not gradients[0].is_cpu:
        nn.utils.clip_grads_with_norm_(parameters, limit, norm)
    elif (excess := (norm.item() + 1e-6) / limit) > 1:
        divisor = torch.scalar_tensor(excess)
        for gradient in gradients:
            gradient.div_(divisor)


def _has_reentrant_checkpoint(loss: Tensor) -> bool:
    """Activation checkpointing in that form refuses a backward pass for some of the weights only."""
    nodes, seen = [loss.grad_fn], set()
    for node in nodes:
        if node is not None and node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
    return any(type(node).__name__ == "CheckpointFunctionBackward" for node in seen)
