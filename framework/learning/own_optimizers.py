"""The optimizers and schedulers that a user brings, which step as they do in a loop written by hand."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bundles import Bundle
from framework.errors import UsageError

# Our flags, and torch's names for them.
SETTINGS = {"alpha": "lr", "weight_decay": "weight_decay", "momentum": "momentum", "optimizer_eps": "eps"}


def by_model(bundle: Bundle, given: Any, what: str) -> dict[str, Any]:
    """What was given for all models or by name, by key."""
    if not isinstance(given, Mapping):
        given = dict.fromkeys(bundle.trainable if given is not None else (), given)
    for name, each in given.items():
        if bundle.key_of(name) not in bundle.trainable:
            raise UsageError(f"model {name!r} is frozen: it takes no {what}")
        if not (callable(each) or hasattr(each, "step")):
            raise UsageError(f"{what}= takes a function that makes one, or the {what} itself, not {each!r}")
    return {bundle.key_of(name): each for name, each in given.items()}


def is_made(given: Any) -> bool:
    return hasattr(given, "step") and not isinstance(given, type)


def make_optimizer(make: Any, weights: list[Any], flags: Mapping[str, Any]) -> Any:
    """A class gets those of the user's `flags` that it has a parameter for. A function has its own settings."""
    accepted = inspect.signature(make).parameters if isinstance(make, type) else {}
    return make(weights, **{SETTINGS[name]: value for name, value in flags.items() if SETTINGS.get(name) in accepted})


class OwnOptimizer:
    """Its rate is that of the first parameter group. A new one scales all groups."""

    def __init__(self, optimizer: Any, scheduler: Any) -> None:
        if not isinstance(optimizer, Optimizer):
            raise UsageError(f"optimizer= must give a torch optimizer, not {type(optimizer).__name__}")
        closure = inspect.signature(type(optimizer).step).parameters.get("closure")
        if closure and closure.default is closure.empty:
            raise UsageError(f"{type(optimizer).__name__} needs a closure, which an update rule cannot give it")
        if scheduler is not None and not is_made(scheduler):
            scheduler = scheduler(optimizer)
            if not is_made(scheduler):
                raise UsageError(f"scheduler= must give a scheduler, not {type(scheduler).__name__}")
        if getattr(scheduler, "optimizer", optimizer) is not optimizer:
            raise UsageError("the scheduler belongs to another optimizer: pass that one as optimizer=")
        self.optimizer, self.scheduler = optimizer, scheduler
        self.plateau = scheduler if isinstance(scheduler, ReduceLROnPlateau) else None

    def warn_of_unused(self, flags: Mapping[str, Any]) -> None:
        """The script may have passed them on itself, and a rate may have gone to the scheduler."""
        for name, value in flags.items():
            found = [group.get(SETTINGS.get(name, "")) for group in self.optimizer.param_groups]
            found.append(type(self.optimizer).__name__.lower())
            if value not in found and not (name == "alpha" and self.scheduler):
                warnings.warn(f"--{name} is unused: the script's optimizer has its own settings", stacklevel=1)

    @property
    def rate(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"] or 0)

    @rate.setter
    def rate(self, rate: float) -> None:
        (first, *others), old = self.optimizer.param_groups, self.rate
        for group in others:
            group["lr"] = group["lr"] * rate / old if old else rate
        first["lr"] = rate

    def step(self, lr: float) -> None:
        self.optimizer.step()
        if self.scheduler is not None and self.plateau is None:
            self.scheduler.step()

    @property
    def kinds(self) -> str:
        return " with ".join(type(part).__name__ for part in (self.optimizer, self.scheduler) if part is not None)

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "scheduler": self.scheduler and self.scheduler.state_dict()}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        if self.scheduler is not None:
            self.scheduler.load_state_dict(saved["scheduler"])
        try:
            self.optimizer.load_state_dict(saved["optimizer"])
        except ValueError as error:
            raise UsageError(f"the optimizer differs from the one that the run was saved with: {error}") from error
