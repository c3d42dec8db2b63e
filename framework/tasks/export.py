"""Writes the model that acts as ONNX."""

import contextlib
import io
import json
import logging
import warnings
from importlib.metadata import version
from typing import Any, cast

import numpy as np
import optree
import torch
from gymnasium import spaces
from torch import Tensor, nn

from bundles.folding import foldable_parts, folded
from forward_models import ForwardModelError
from forward_models.envs.make import make_env
from forward_models.spaces import describe, space_tree
from framework.acting.actor_keys import part_of
from framework.agent import Agent
from framework.config.defaults import Data
from framework.config.experience import EnvOptions
from framework.config.flags import Trait
from framework.config.options import names_with, origin_of, view
from framework.errors import UsageError, require_extra
from framework.io.outputs import replacing
from framework.io.tensors import to_device
from framework.streams.environments import as_simulator
from framework.tasks.task import task_of

TOLERANCE = 1e-4
TRACED_BATCH, CHECKED_BATCHES = 3, (1, 16)  # tracing takes a batch of 1 for a constant


class _Acting(nn.Module):
    """Takes the arrays of an observation and of a carry one by one, as ONNX does."""

    def __init__(self, agent: Agent, structure: Any, carries: list[str]) -> None:
        super().__init__()
        self.bundle, self._actor, self._structure = agent.bundle, agent.actor, structure
        self._names = [agent.actor.name]
        if "value" in agent.bundle and not agent.bundle.actor_keys:
            self._names.append("value")
        model = agent.bundle.models[agent.bundle.key_of(agent.actor.name)]
        self.takes_any_board = getattr(model, "takes_any_board", False)
        heads = getattr(model, "moyo_heads", ())
        self._further = [name for name in heads if name in agent.bundle and name not in self._names]
        self.outputs = [*self._names, "action", *self._further, *(f"next_{name}" for name in carries)]

    def forward(self, *leaves: Tensor) -> tuple[Tensor, ...]:
        actor, (s, carry, mask) = self._actor, self._structure.unflatten(leaves)
        outputs, carry = actor.remember(actor.for_policy(s), carry, *self._names, *self._further)
        action = outputs[self._names[0]]
        mask = actor.mask_in(s) if mask is None else mask
        if self.takes_any_board:  # the actor knows only the actions of one size
            action = (action[:, 0] if mask is None else action[:, 0].masked_fill(~mask, -torch.inf)).argmax(1)
        elif actor.regression:
            action = action.clone()
        else:
            action = actor.codec.decode(actor.distribution(action, mask).mode())
        if bounds := actor.codec.bounds:
            action = action.clamp(*to_device(bounds, action.device))
        if actor.columns and actor.columns.categories and not actor.columns.has_text_actions:
            action = _logged_values(action, actor.columns.categories)
        if "value" in outputs:
            outputs["value"] = outputs["value"] / self.bundle.reward_scaling.factor
        further = (outputs[name] for name in self._further)
        return *(outputs[name] for name in self._names), action, *further, *optree.tree_leaves(carry)


def _logged_values(indices: Tensor, categories: list[list[Any]]) -> Tensor:
    if len(categories) == 1:
        return torch.tensor(categories[0])[indices]
    return torch.stack([torch.tensor(values)[indices[:, place]] for place, values in enumerate(categories)], 1)


def _examples(parts: list[Any], count: int) -> tuple[Tensor, ...]:
    def draw(space: Any) -> np.ndarray:
        space.seed(count)
        drawn = np.array([space.sample() for _ in range(count)])
        return drawn.clip(-10, 10).astype(np.float32) if drawn.dtype.kind == "f" else drawn  # bounds may be huge

    return tuple(torch.from_numpy(draw(space)) for space in parts)


def _carry_space(first: Tensor) -> spaces.Box:
    """For examples. Only floats are sure to be valid at other values than their first."""
    array = first[0].numpy(force=True)
    low, high = (array - 1, array + 1) if first.is_floating_point() else (array, array)
    return spaces.Box(np.asarray(low), np.asarray(high), array.shape, array.dtype)


def _mask_space(agent: Agent) -> spaces.Box | None:
    """None if all actions are always legal, or if the observation says which are."""
    actor = agent.actor
    if not (actor.codec.discrete and actor.codec.width) or actor.observes_mask or not _is_masked(agent):
        return None
    return spaces.Box(0, 1, (actor.codec.width,), cast(Any, bool))


def _is_masked(agent: Agent) -> bool:
    if agent.actor.masked is not None or origin_of(agent.opt).job.data in Data.GAMES:
        return agent.actor.masked is not False
    # The checkpoint does not say, so its environment must.
    opt = view(agent.opt, EnvOptions)
    if opt.env and ":" not in opt.env:
        with contextlib.suppress(ForwardModelError):  # such as an id that only its script registers
            if _gives_masks(opt.env, opt):
                return True
    print("This older checkpoint does not say whether its actions were masked. If they were, add --mask.")
    return False


def _gives_masks(name: str, opt: EnvOptions) -> bool:
    with contextlib.closing(as_simulator(make_env(name, opt.env_kwargs, None, opt.atari))) as env:
        return "action_mask" in env.reset(seed=0)[1] or hasattr(env.unwrapped, "action_masks")


def _on_another_board(parts: list[Any]) -> list[Any]:
    """The planes, and the mask if there is one."""
    planes, size = parts[0].shape[:2]
    mask = [spaces.Box(0, 1, (part.shape[0] - size**2 + (size - 2) ** 2,), cast(Any, bool)) for part in parts[1:]]
    return [spaces.Box(0, 1, (planes, size - 2, size - 2)), *mask]


def _plain(value: Any) -> Any:
    """For JSON, which has no infinity. An array whose numbers are all the same is one number."""
    if isinstance(value, dict):
        more = {"shape": list(value["low"].shape), "dtype": value["low"].dtype.name} if "low" in value else {}
        return {key: _plain(part) for key, part in value.items()} | more
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        numbers = value.astype(object)
        numbers[~np.isfinite(value)] = None
        return numbers.flat[0] if value.size and (value == value.flat[0]).all() else numbers.tolist()
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _metadata(agent: Agent, observation_space: spaces.Space) -> dict[str, str]:
    opt, actions = agent.opt, agent.actor.action_space
    if (game := task_of(opt).game_name(opt)) and actions is None:
        with agent.bundle.inference():
            policy = agent.bundle.output("policy", _examples([observation_space], 1)[0])
        actions = spaces.Discrete(agent.actor.next_logits(policy).shape[1])
    known = {"observation_space": observation_space, "action_space": actions}
    found = {name: json.dumps(_plain(describe(space))) for name, space in known.items() if space is not None}
    if columns := agent.actor.columns:
        names = {"observation_columns": columns.observations, "action_columns": columns.actions}
        found |= {key: json.dumps(value) for key, value in names.items()}
        found |= {"action_categories": json.dumps(columns.categories)} if columns.categories else {}
    shaping = {name: value for name, value in opt.to_dict().items() if name in names_with(opt, Trait.NETWORK)}
    return (
        found | {"moyo_version": version("moyo-rl"), "options": json.dumps(shaping)} | ({"game": game} if game else {})
    )


def export_onnx(agent: Agent, name: str, replace: bool = False) -> dict[str, Any]:
    """The file is kept only if onnxruntime agrees with torch."""
    require_extra("onnx", "moyo export", "onnx", "onnxscript", "onnxruntime")
    actor = agent.actor
    if actor.observation_space is None and actor.observation_shape is None:
        raise UsageError("the checkpoint records no observation space or batch, so its input's shape is unknown")
    space = spaces.Box(0, 1, actor.observation_shape) if actor.observation_space is None else actor.observation_space
    space = part_of(space, actor.needed_keys)
    carry = optree.tree_map(_carry_space, agent.policy.initial_memory(1))
    paths, parts, structure = optree.tree_flatten_with_path((space_tree(space), carry, _mask_space(agent)))
    inputs = [".".join([("s", "carry", "mask")[kind], *map(str, path)]).replace(",", "_") for kind, *path in paths]
    model = _Acting(agent, structure, [name for name in inputs if name.startswith("carry")]).eval()
    with replacing(name, "--onnx", replace) as path:
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that we lack
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            axes = [{2: "size", 3: "size"}, {1: "actions"}] if model.takes_any_board else [{}] * len(parts)
            shapes = (tuple({0: "batch", **more} for more, _ in zip(axes, parts, strict=False)),)
            traced = _examples(parts, TRACED_BATCH)
            names: dict[str, Any] = {"input_names": inputs, "output_names": model.outputs}
            with torch.no_grad(), folded(foldable_parts(model), False):
                program = torch.onnx.export(model, traced, dynamic_shapes=shapes, **names)
            assert program is not None
            program.model.metadata_props.update(_metadata(agent, space))
            for node in program.model.graph.all_nodes():
                node.metadata_props.clear()  # they have stack traces, with the paths of this installation
            program.save(path, external_data=False)
        trials = [_examples(parts, count) for count in CHECKED_BATCHES]
        trials += [_examples(_on_another_board(parts), 2)] if model.takes_any_board else []
        error = max(_disagreement(model, str(path), inputs, leaves) for leaves in trials)
        if not error <= TOLERANCE:
            raise UsageError(f"onnxruntime differs from torch by {error:.2g} on this network, so nothing was written")
    print(f"Wrote {name}: {', '.join(inputs)} to {', '.join(model.outputs)}. onnxruntime agrees to {error:.1g}.")
    return {"onnx": name, "inputs": inputs, "outputs": model.outputs, "error": error}


@torch.no_grad()
def _disagreement(model: _Acting, path: str, names: list[str], leaves: tuple[Tensor, ...]) -> float:
    """Relative for outputs above 1, where float32 has no finer steps. A tie may break either way, so not of choices."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    theirs = session.run(None, {name: leaf.numpy() for name, leaf in zip(names, leaves, strict=True)})
    pairs = [
        (ours.numpy(), other) for ours, other in zip(model(*leaves), theirs, strict=True) if ours.is_floating_point()
    ]
    return float(np.max([np.abs(ours - other).max() / max(np.abs(ours).max(), 1) for ours, other in pairs]))
