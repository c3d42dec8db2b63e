"""The Bundle: named models and criteria."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor, nn

from bundles.blueprints import blueprint
from bundles.errors import BundleError
from bundles.fast_paths import Inference, child, lerp_, tensors
from bundles.scaling import Scaling

TARGET = "fix_"  # `fix_q` is the target network of `q`: a frozen copy
Criterion = Callable[[Tensor, Any], Tensor]


@cache
def output_names(key: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in key.split(","))


@cache
def _is_value(name: str) -> bool:
    return name.removeprefix(TARGET).rstrip("0123456789") == "value"


def _by_name(key: str, result: Any) -> dict[str, Tensor]:
    names = output_names(key)
    if isinstance(result, Mapping):
        result = [result.get(name.removeprefix(TARGET)) for name in names]
    elif not isinstance(result, tuple | list):
        result = [result]
    if len(result) != len(names) or not all(isinstance(output, Tensor) for output in result):
        raise BundleError(f"model {key!r} must return a tensor for each of {list(names)}, as a tuple or a dict")
    return dict(zip(names, result, strict=True))


class Bundle(nn.Module):
    """`models` maps a name to a module. A key such as "policy,value" names the outputs of one shared model.

    `crits` maps a name to `criterion(output, target)`; a single criterion is the policy's.
    `gradient_modifier(key, model)` runs for each model being updated, between backward and the optimizer's step.
    """

    def __init__(
        self,
        models: Mapping[str, nn.Module] | nn.ModuleDict,
        crits: Mapping[str, Criterion] | Criterion | None = None,
        gradient_modifier: Callable[[str, nn.Module], object] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(models, Mapping | nn.ModuleDict) or not models:
            raise BundleError('models must be a dict of names and modules, such as {"policy": model}')
        self.models, self.scaling = nn.ModuleDict(), nn.ModuleDict()
        self.reward_scaling = Scaling()
        self._keys: dict[str, str] = {}
        self._compiled: dict[nn.Module, Callable[..., Any]] = {}
        for key, model in models.items():
            self.add(key, model)
        self.crits: dict[str, Criterion] = {"policy": crits} if callable(crits) else dict(crits or {})
        for name in self.crits:
            self.key_of(name)
        # Registered, so that their weights follow the bundle to its device and into checkpoints.
        self.crit_modules = nn.ModuleDict({k: crit for k, crit in self.crits.items() if isinstance(crit, nn.Module)})
        self.gradient_modifier = gradient_modifier

    def add(self, key: str, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise BundleError(f"model {key!r} must be an nn.Module, not {type(model).__name__}")
        for name in output_names(key):
            if name in self._keys:
                raise BundleError(f"two models give {name!r}: {self._keys[name]!r} and {key!r}")
            self._keys[name] = key
        if key.startswith(TARGET):
            if any(model is other for other in self.models.values()):
                raise BundleError(f"{key!r} must be a copy, not the same module: use copy.deepcopy")
            model.requires_grad_(False).eval()
        else:
            self.scaling[key] = Scaling()
        self.models[key] = model

    def add_target_network(self, name: str) -> None:
        """Add `fix_NAME` if there is a `NAME` without one."""
        if name in self and TARGET + name not in self:
            key = self.key_of(name)
            self.add(",".join(TARGET + name for name in output_names(key)), deepcopy(self.models[key]))

    def __contains__(self, name: str) -> bool:
        return name in self._keys or name in self.models

    def key_of(self, name: str) -> str:
        """The key of the model that gives the output `name`."""
        if name in self._keys:
            return self._keys[name]
        if name not in self.models:
            raise BundleError(f"the bundle has no model {name!r}, only {', '.join(map(repr, self.models))}")
        return name

    def source_of(self, key: str) -> str:
        """The key of the model that a frozen one copies; any other key is its own source."""
        return self.key_of(output_names(key)[0].removeprefix(TARGET)) if key.startswith(TARGET) else key

    @property
    def trainable(self) -> list[str]:
        return list(self.scaling)

    def forward(self, s: Any, *names: str, action: Tensor | None = None) -> dict[str, Tensor]:
        """The named outputs, or all that are not frozen. A shared model runs once."""
        outputs: dict[str, Tensor] = {}
        for name in names or [output_names(key)[0] for key in self.trainable]:
            if name not in outputs:
                outputs.update(self._run(self.key_of(name), s, action))
        return outputs

    def output(self, name: str, s: Any, action: Tensor | None = None) -> Tensor:
        return self._run(self.key_of(name), s, action)[name]

    def _run(self, key: str, s: Any, action: Tensor | None) -> dict[str, Tensor]:
        scaling, model = child(child(self, "scaling"), self.source_of(key)), child(child(self, "models"), key)
        if scaling.fitted:
            s = scaling(s)
        if self._compiled and torch.is_grad_enabled():
            model = self._compiled.get(model, model)
        result = model(s) if action is None else model(s, action)
        names = output_names(key)
        outputs = {names[0]: result} if type(result) is Tensor and len(names) == 1 else _by_name(key, result)
        for name, output in outputs.items():
            # [B, 1] would broadcast against [B] targets and train on nonsense without an error.
            if output.ndim != 1 and (action is not None or _is_value(name)):
                raise BundleError(f"{name!r} must have shape [B], not {list(output.shape)}: end with .squeeze(-1)")
        return outputs

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for key, model in self.models.items():
            if key.startswith(TARGET):
                model.eval()
        return self

    train.sets_only_flags = True  # type: ignore[attr-defined]

    def inference(self, name: str | None = None) -> Inference:
        """Eval mode without gradients, for one model or all."""
        return Inference(self if name is None else child(child(self, "models"), self.key_of(name)))

    @contextmanager
    def compiled(self, cuda_graphs: bool = False) -> Iterator[None]:
        """Passes with gradients go through torch.compile. The others, whose shapes and modes vary, stay as they are."""
        mode = "reduce-overhead" if cuda_graphs else None
        self._compiled = {self.models[key]: torch.compile(self.models[key], mode=mode) for key in self.trainable}
        try:
            yield
        finally:
            self._compiled = {}

    @torch.no_grad()
    def sync_target(self, tau: float = 1.0) -> None:
        """Move each target network's parameters `tau` of the way to its source's, and copy the buffers."""
        weights: dict[int, tuple[Tensor, Any]] = {}  # by id, so that a shared one moves once
        for key, target in self.models.items():
            if key.startswith(TARGET):
                (ours, our_buffers), (theirs, their_buffers) = (
                    tensors(target),
                    tensors(self.models[self.source_of(key)]),
                )
                weights |= {id(pair[0]): pair for pair in zip(ours, theirs, strict=True)}
                for buffer, value in zip(our_buffers, their_buffers, strict=True):
                    buffer.copy_(value)
        lerp_([old for old, _ in weights.values()], [new for _, new in weights.values()], tau)

    def export(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        """For each key, all that the model needs to be used alone."""
        return {
            key: {
                "blueprint": blueprint(self.models[key]),
                "weights": self.models[key].state_dict(),
                "scaling": self.scaling[self.source_of(key)].state_dict(),
            }
            for key in keys
        }

    def fits(self, key: str, exported: Mapping[str, Any]) -> bool:
        def shapes(weights: Mapping[str, Any]) -> dict[str, Any]:
            return {name: getattr(value, "shape", None) for name, value in weights.items()}

        if key not in self.models:
            return False
        blueprints = blueprint(self.models[key]), exported["blueprint"]
        if all(blueprints) and blueprints[0] != blueprints[1]:  # equal shapes can hide another activation
            return False
        ours, theirs = self.models[key].state_dict(), exported["weights"]
        if any(map(nn.parameter.is_lazy, ours.values())):
            return ours.keys() == theirs.keys()
        return shapes(ours) == shapes(theirs)

    def restore(self, exported: Mapping[str, Mapping[str, Any]]) -> None:
        """Take on the models of an `export`. A target network that it lacks follows its source."""
        for key, saved in exported.items():
            if key in self.models and not self.fits(key, saved):
                raise BundleError(f"the bundle's model {key!r} differs from the saved one in its layers or shapes")
        for key, model in self.models.items():
            if found := exported.get(key) or exported.get(self.source_of(key)):
                model.load_state_dict(found["weights"])
                if key in self.scaling:
                    self.scaling[key].load_state_dict(found["scaling"])
