"""The Bundle: named models and criteria."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, cast

import optree
import torch
from torch import Tensor, nn

from bundles.blueprints import blueprint, key_with_heads
from bundles.errors import BundleError
from bundles.fast_paths import EvalMode, child
from bundles.inputs import arguments_for
from bundles.modules import copy_module, freeze, frozen_parts, has_lazy, matched, move_toward, weights_of
from bundles.outputs import TARGET, is_q, named_outputs, output_names
from bundles.recurrent import is_recurrent
from bundles.scaling import Scaling
from bundles.towers import Trunk

Criterion = Callable[[Tensor, Any], Tensor]


def _map_outputs(function: Callable[[Tensor], Tensor], result: Any) -> Any:
    result = dict(result) if isinstance(result, Mapping) else result
    return optree.tree_map(lambda x: function(x) if isinstance(x, Tensor) else x, result)


def _checked_metrics(metrics: Any) -> dict[str, Any]:
    pairs = dict((metrics or {}).items()) if hasattr(metrics or {}, "items") else {"": None}
    if not all(callable(each) and not isinstance(each, type) for each in pairs.values()):
        raise BundleError('metrics must be a dict of functions or metric objects, such as {"f1": f1}')
    return pairs


class Bundle(nn.Module):
    """An `nn.Module` that holds an agent's networks and loss functions by name.

    `models` maps names to modules, and a single module gets the name `policy`. If one model has several outputs, list
    them in its key, as in "policy,value". `fix_NAME` is the target network of `NAME`.

    `crits` maps names to loss functions, which are called as `criterion(output, target)`. A single loss function
    belongs to the policy, or to the only model. `metrics` maps names to functions of `(output, target)`, or to
    torchmetrics objects.

    `gradient_modifier(key, model)` is called for each model that is being updated, after the backward pass and before
    gradient clipping and the optimizer's step.
    """

    def __init__(
        self,
        models: Mapping[str, nn.Module] | nn.Module,
        crits: Mapping[str, Criterion] | Criterion | None = None,
        gradient_modifier: Callable[[str, nn.Module], object] | None = None,
        *,
        metrics: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        bare = isinstance(models, nn.Module) and not isinstance(models, nn.ModuleDict)
        models = {"policy": cast(nn.Module, models)} if bare else models
        if not isinstance(models, Mapping | nn.ModuleDict) or not models:
            raise BundleError('models must be a module, or a dict of names and modules, such as {"policy": model}')
        self.models, self.scaling = nn.ModuleDict(), nn.ModuleDict()
        self.reward_scaling = Scaling()
        self._keys: dict[str, str] = {}
        self.recurrent: tuple[str, ...] = ()  # the keys of the models that have a memory
        self.uses_bfloat16 = False
        self.always_rounds = False  # to bfloat16, even without gradients
        self.has_learned = False  # in training here, or before it was saved
        self.spreads_inputs = bare  # whether a tuple or a dict may be several arguments; an observation is one
        self.actor_keys: tuple[str, ...] = ()  # if the policy sees only these of an observation
        self._frozen: list[nn.Module] = []
        for key, model in models.items():
            self.add(key, model)
        self.crits: dict[str, Criterion] = {self.or_only("policy"): crits} if callable(crits) else dict(crits or {})
        for name in self.crits:
            self.key_of(name)
        # Registered, so that their weights follow the bundle to its device and into checkpoints.
        self.crit_modules = nn.ModuleDict({k: crit for k, crit in self.crits.items() if isinstance(crit, nn.Module)})
        self.gradient_modifier = gradient_modifier
        self.metrics = _checked_metrics(metrics)

    def add(self, key: str, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise BundleError(f"model {key!r} must be an nn.Module, not {type(model).__name__}")
        key = key_with_heads(key, model)
        for name in output_names(key):
            if name in self._keys:
                raise BundleError(f"two models give {name!r}: {self._keys[name]!r} and {key!r}")
            self._keys[name] = key
        if key.startswith(TARGET):
            if any(model is other for other in self.models.values()):
                raise BundleError(f"{key!r} must be a copy, not the same module: use copy.deepcopy")
            freeze(model)
        else:
            self.scaling[key] = Scaling()
        self.models[key] = model
        self.recurrent += (key,) * is_recurrent(model)

    def add_target_network(self, name: str) -> None:
        """Add `fix_NAME` if there is a `NAME` without one."""
        if name in self and TARGET + name not in self:
            key = self.key_of(name)
            self.add(",".join(TARGET + name for name in output_names(key)), copy_module(self.models[key]))

    def __contains__(self, name: str) -> bool:
        return name in self._keys or name in self.models

    def or_only(self, name: str) -> str:
        """`name` or, if the bundle has one output and calls it something else, that one."""
        return next(iter(self._keys)) if len(self._keys) == 1 else name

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

    @property
    def _targets(self) -> list[str]:
        return [key for key in self.models if key.startswith(TARGET)]

    def initialize_lazy(self, s: Any, action: Tensor | None) -> None:
        """Give lazy layers their shapes, and their target networks the same weights. Only Q models get `action`."""
        for key in self.trainable:
            kind = output_names(key)[0].rstrip("0123456789")
            if kind in ("policy", "value", "q") and has_lazy(self.models[key]):
                with self.inference(key):
                    self._run(key, s, action if kind == "q" else None)
        for key in self._targets:
            if has_lazy(self.models[key]):
                self.models[key].load_state_dict(weights_of(self.models[self.source_of(key)]), strict=False)

    def forward(self, s: Any, *names: str, action: Tensor | None = None) -> dict[str, Tensor]:
        """Return a dict with the outputs `names` for the batch `s`, and any others that the same models give.

        Without `names`, every model runs except the target networks. A model with several outputs runs only once.
        Observation normalization and `action` are as in `output`.
        """
        outputs: dict[str, Tensor] = {}
        for name in names or [output_names(key)[0] for key in self.trainable]:
            if name not in outputs:
                outputs.update(self._run(self.key_of(name), s, action))
        return outputs

    def output(self, name: str, s: Any, action: Tensor | None = None) -> Tensor:
        """Return the output `name` for the batch `s`, to which the model's observation normalization is applied.

        Pass `action` for a Q network that takes continuous actions as its second input.
        """
        return self._run(self.key_of(name), s, action)[name]

    def initial_carry(self, key: str, count: int) -> Any:
        carry = cast(Any, self.models[key]).initial_carry(count)
        leaves = optree.tree_leaves(carry)
        if not (leaves and all(isinstance(leaf, Tensor) and leaf.shape[:1] == (count,) for leaf in leaves)):
            raise BundleError(
                f"initial_carry({count}) of {key!r} must return tensors whose first axis is the batch: "
                "they are the initial hidden state"
            )
        return optree.tree_map(lambda leaf: leaf.detach().to(self.reward_scaling.count.device), carry)

    def step(self, key: str, s: Any, carry: Any) -> tuple[dict[str, Tensor], Any]:
        """The outputs of a recurrent model, and its next carry."""
        if not hasattr(self.models[key], "takes_sequences"):  # a rollout keeps it, and this model may write to it
            carry = optree.tree_map(Tensor.clone, carry)
        result = self._call(self.models[key], self._seen_by(key, self.scaling[self.source_of(key)](s)), carry)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise BundleError(
                f"model {key!r} has initial_carry, so forward(s, carry) must return (output, carry), "
                "where carry is the hidden state"
            )
        return named_outputs(key, result[0], False), result[1]

    def _seen_by(self, key: str, s: Any) -> Any:
        if self.actor_keys and self.source_of(key) == self.key_of("policy"):
            return {name: s[name] for name in self.actor_keys}
        return s

    def _run(self, key: str, s: Any, action: Tensor | None) -> dict[str, Tensor]:
        if key in self.recurrent:  # as at the start of an episode
            return self.step(key, s, self.initial_carry(key, len(optree.tree_leaves(s)[0])))[0]
        scaling, model = child(child(self, "scaling"), self.source_of(key)), child(child(self, "models"), key)
        if scaling.fitted:
            s = scaling(s)
        if self.actor_keys:
            s = self._seen_by(key, s)
        if self.uses_bfloat16 or (self.spreads_inputs and type(s) is not Tensor):
            result = self._call(model, s, action)
        else:
            result = model(s) if action is None else model(s, action)
        outputs = named_outputs(key, result, action is not None)
        if (rewards := child(self, "reward_scaling")).fitted:  # a Q model learns in the units of normalized rewards
            return {name: output / rewards.factor if is_q(name) else output for name, output in outputs.items()}
        return outputs

    def _call(self, model: nn.Module, s: Any, action: Tensor | None) -> Any:
        inputs, named = arguments_for(model, s) if self.spreads_inputs and action is None else ((s,), {})
        inputs += () if action is None else (action,)
        rounds = self.uses_bfloat16 and (torch.is_grad_enabled() or self.always_rounds)
        if not rounds or getattr(model, "chooses_its_precision", False):
            return model(*inputs, **named)
        with torch.autocast(self.reward_scaling.count.device.type, torch.bfloat16):
            result = model(*inputs, **named)
        return _map_outputs(lambda x: x.float() if x.dtype == torch.bfloat16 else x, result)

    def train(self, mode: bool = True) -> Self:
        """Target networks, and the parts that the user has frozen, stay in eval mode."""
        if self.training:  # only then can the user's choices be told from ours
            parts = (*self.models.values(), *self.crit_modules.values())
            self._frozen = [frozen for part in parts for frozen in frozen_parts(part)]
        super().train(mode)
        for module in (*self._frozen, *(self.models[key] for key in self._targets)):
            module.eval()
        return self

    train.sets_only_flags = True  # type: ignore[attr-defined]

    def inference(self, name: str | None = None) -> EvalMode:
        """Eval mode without gradients, for one model or all."""
        return EvalMode(self if name is None else child(child(self, "models"), self.key_of(name)), gradients=False)

    @contextmanager
    def training_precision(self) -> Iterator[None]:
        """For outputs without gradients that will be compared with those of training."""
        parts: list[Any] = [part for part in self.modules() if isinstance(part, Bundle | Trunk)]
        for part in parts:
            part.always_rounds = True
        try:
            yield
        finally:
            for part in parts:
                part.always_rounds = False

    @torch.no_grad()
    def sync_target(self, tau: float = 1.0) -> None:
        """Move each target network's parameters `tau` of the way to its source's, and copy the buffers."""
        move_toward(((self.models[key], self.models[self.source_of(key)]) for key in self._targets), tau)

    def export(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        """For each key, all that the model needs to be used alone."""
        return {
            key: {
                "blueprint": blueprint(self.models[key]),
                "weights": weights_of(self.models[key]),
                "scaling": self.scaling[self.source_of(key)].state_dict(),
            }
            for key in keys
        }

    def fits(self, key: str, exported: Mapping[str, Any]) -> bool:
        if key not in self.models:
            return False
        blueprints = blueprint(self.models[key]), exported["blueprint"]
        if all(blueprints) and blueprints[0] != blueprints[1]:  # equal shapes can hide another activation
            return False
        return matched(self.models[key], exported["weights"]) is not None

    def restore(self, exported: Mapping[str, Mapping[str, Any]]) -> None:
        """Take on the models of an `export`. A target network that it lacks follows its source."""
        for key, saved in exported.items():
            if key in self.models and not self.fits(key, saved):
                raise BundleError(f"the bundle's model {key!r} differs from the saved one in its layers or shapes")
        for key, model in self.models.items():
            if found := exported.get(key) or exported.get(self.source_of(key)):
                model.load_state_dict(matched(model, found["weights"]) or found["weights"], strict=not has_lazy(model))
                if key in self.scaling:
                    self.scaling[key].load_state_dict(found["scaling"])
