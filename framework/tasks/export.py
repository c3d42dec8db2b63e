"""Writes the model that acts as ONNX."""

import contextlib
import io
import logging
import warnings
from typing import Any, cast

import numpy as np
import optree
import torch
from gymnasium import spaces
from torch import Tensor, nn

from forward_models import ForwardModelError
from forward_models.envs.make import make_env
from forward_models.spaces import space_tree
from framework.agent import Agent
from framework.config.defaults import Data
from framework.config.experience import EnvOptions
from framework.config.options import origin_of, view
from framework.errors import UsageError, require_extra
from framework.io.outputs import replacing
from framework.io.tensors import to_device
from framework.streams.environments import as_simulator

TOLERANCE = 1e-4
TRACED_BATCH, CHECKED_BATCHES = 3, (1, 16)  # tracing takes a batch of 1 for a constant


class _Acting(nn.Module):
    """Takes the arrays of an observation and of a carry one by one, as ONNX does."""

    def __init__(self, agent: Agent, structure: Any, carries: list[str]) -> None:
        super().__init__()
        self.bundle, self._actor, self._structure = agent.bundle, agent.actor, structure
        self._names = [agent.actor.name, *["value"] * ("value" in agent.bundle)]
        self._further = ["ownership", "score"] * ("policy,value,ownership,score" in agent.bundle)
        self.outputs = [*self._names, "action", *self._further, *(f"next_{name}" for name in carries)]

    def forward(self, *leaves: Tensor) -> tuple[Tensor, ...]:
        actor, (s, carry, mask) = self._actor, self._structure.unflatten(leaves)
        outputs, carry = actor.remember(s, carry, *self._names, *self._further)
        action = outputs[self._names[0]]
        mask = actor.mask_in(s) if mask is None else mask
        action = action.clone() if actor.regression else actor.codec.decode(actor.distribution(action, mask).mode())
        if bounds := actor.codec.bounds:
            action = action.clamp(*to_device(bounds, action.device))
        if "value" in outputs:
            outputs["value"] = outputs["value"] / self.bundle.reward_scaling.factor
        further = (outputs[name] for name in self._further)
        return *(outputs[name] for name in self._names), action, *further, *optree.tree_leaves(carry)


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
    if agent.actor.masked is not None or agent.rule.stream == "self_play":
        return agent.actor.masked is not False
    # The checkpoint does not say, so its environment must.
    if origin_of(agent.opt).job.data is Data.OPPONENTS:
        return True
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


def export_onnx(agent: Agent, name: str, replace: bool = False) -> dict[str, Any]:
    """The file is kept only if onnxruntime agrees with torch."""
    require_extra("onnx", "moyo export", "onnx", "onnxscript", "onnxruntime")
    actor = agent.actor
    if actor.observation_space is None and actor.observation_shape is None:
        raise UsageError("the checkpoint records no observation space or batch, so its input's shape is unknown")
    space = spaces.Box(0, 1, actor.observation_shape) if actor.observation_space is None else actor.observation_space
    carry = optree.tree_map(_carry_space, agent.policy.initial_memory(1))
    paths, parts, structure = optree.tree_flatten_with_path((space_tree(space), carry, _mask_space(agent)))
    inputs = [".".join([("s", "carry", "mask")[kind], *map(str, path)]).replace(",", "_") for kind, *path in paths]
    model = _Acting(agent, structure, [name for name in inputs if name.startswith("carry")]).eval()
    with replacing(name, "--onnx", replace) as path:
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that we lack
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            shapes = (tuple({0: "batch"} for _ in parts),)
            traced = _examples(parts, TRACED_BATCH)
            names: dict[str, Any] = {"input_names": inputs, "output_names": model.outputs}
            torch.onnx.export(model, traced, path, dynamic_shapes=shapes, external_data=False, **names)
        error = max(_disagreement(model, str(path), inputs, _examples(parts, count)) for count in CHECKED_BATCHES)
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
