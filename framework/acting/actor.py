"""The model that acts, and what its inputs and outputs mean in an environment's spaces."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import optree
import torch
from gymnasium import Space
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from torch import Tensor, nn

from bundles import Bundle, BundleError, NextMoves
from bundles.blueprints import blueprint
from bundles.modules import has_lazy
from bundles.scaling import Scaling
from forward_models import spaces
from forward_models.envs.normalizers import Statistics
from forward_models.logs.columns import Columns, listed
from framework.acting.action_codec import ActionCodec, CompositeCodec, codec_for
from framework.acting.actor_keys import actor_keys, completed
from framework.acting.distributions import Categorical, Continuous, Deterministic, Gaussian, Mixed
from framework.config.experience import ControlOptions, NetworkOptions, NoiseOptions
from framework.config.options import Options, view
from framework.config.run import RunOptions
from framework.errors import UsageError
from framework.io.tensors import map_tensors, to_device

CLASSIFIERS = (nn.CrossEntropyLoss, nn.NLLLoss, NextMoves)
IN_TURNS = {"observation", "action_mask"}  # as PettingZoo gives them, where a game takes the first alone


class Actor:
    """`continuous` is the rule's distribution over Box actions, if it has one; `discrete`, whether it takes others."""

    def __init__(
        self, bundle: Bundle, opt: Options, device: torch.device, continuous: Continuous, discrete: bool
    ) -> None:
        self.bundle, self.opt, self.device, self.continuous, self._discrete = bundle, opt, device, continuous, discrete
        self.codec = ActionCodec(discrete)
        self._show_only(view(opt, NetworkOptions).actor_keys or bundle.actor_keys)
        self.observation_space: Space | None = None
        self.action_space: Space | None = None
        self.observation_shape: tuple[int, ...] | None = None  # of records, which have no spaces
        self.regression = False
        self.masked: bool | None = None  # whether its environment or game says which actions are legal
        self.env_statistics: Statistics | None = None  # of the training environments' NormalizeObservation
        self.columns: Columns | None = None  # of the log that it has learned from

    @property
    def name(self) -> str:
        name = view(self.opt, RunOptions).actor
        return self.bundle.or_only(name) if self.observation_space is None else name

    def bind(self, observation_space: Space, action_space: Space) -> None:
        """Take on an environment's spaces, and refuse ones that the rule or the agent's past rules out."""
        log = self.columns
        if log and observation_space != log.observation_space and log.fits(observation_space, action_space):
            if log.categories is not None and not log.has_actions_of(action_space):  # an index would be another action
                raise UsageError(f"to the agent, {log.describe_actions()}, but the environment has {action_space}")
            observation_space = log.observation_space
            action_space = log.action_space if log.categories is None else action_space
        spaces.space_tree(observation_space)
        codec = codec_for(action_space, self.device)
        rule = f"--optim {self.opt.optim}"
        if isinstance(codec, CompositeCodec) and not (self.continuous is Gaussian and self.opt.sampling != "replay"):
            raise UsageError(
                f"{rule} cannot act in {action_space}: Dict and Tuple actions need an algorithm such as ppo"
            )
        if not (self._discrete if codec.discrete else self.continuous):
            needed = "Box" if codec.discrete else "Discrete, MultiDiscrete or MultiBinary"
            raise UsageError(f"{rule} needs {needed} actions, but the environment has {action_space}")
        if not (codec.bounded or self._discrete):
            raise UsageError(f"{rule} needs actions with finite bounds, but the environment has {action_space}")
        for ours, theirs in ((self.observation_space, observation_space), (self.action_space, action_space)):
            if ours is not None and not spaces.same_space(ours, theirs):
                raise UsageError(f"the agent was made for {ours}, but the environment has {theirs}")
        self.observation_space, self.action_space, self.codec = observation_space, action_space, codec
        self.bundle.spreads_inputs = False
        self._show_only(actor_keys(self.opt, observation_space))
        self._normalize_integers(observation_space)
        if has_lazy(self.bundle):
            (examples := batch_space(deepcopy(observation_space), 2)).seed(0)
            action = None if codec.discrete else torch.zeros(2, codec.width or 0, device=self.device)
            self.bundle.initialize_lazy(to_device(examples.sample(), self.device), action)

    def _show_only(self, keys: tuple[str, ...]) -> None:
        bundle = self.bundle
        if keys and "value" in bundle and "policy" in bundle and bundle.key_of("value") == bundle.key_of("policy"):
            raise UsageError("a critic that sees more than the policy needs a model of its own, not a --shared_model")
        bundle.actor_keys = keys if "policy" in bundle else ()

    def for_policy(self, obs: Any) -> Any:
        """An observation that need have only what the policy sees, and the mask if that is a part of it."""
        if not self.bundle.actor_keys or self.observation_space is None:
            return obs
        return completed(obs, self.observation_space, self.needed_keys)

    @property
    def needed_keys(self) -> tuple[str, ...]:
        """In order to act; or none, if all are."""
        keys = self.bundle.actor_keys
        return tuple(dict.fromkeys([*keys, "action_mask"])) if keys and self.observes_mask else keys

    def _normalize_integers(self, space: Space) -> None:
        """The built-in networks read an integer Box as numbers. To a user's model, it may be tokens."""
        parts = optree.tree_leaves(spaces.space_tree(space))
        numbers = {number for number, part in enumerate(parts) if spaces.is_wide_integer(part)}
        for key, scaling in self.bundle.scaling.items():
            cast(Scaling, scaling).integer_parts = numbers if blueprint(self.bundle.models[key]) else set()

    def infer_from(self, sample: Mapping[str, Any]) -> None:
        """Records declare no spaces, so a batch tells `predict` what it takes and gives."""
        target = sample.get(self.name, sample.get("a"))
        self.observation_shape = tuple(np.shape(optree.tree_leaves(sample["s"])[0])[1:])
        classifies = isinstance(self.bundle.crits.get(self.name), CLASSIFIERS)
        self.regression = isinstance(target, Tensor) and target.is_floating_point() and not classifies

    def with_both_actions(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """`a` is in the environment's units, and `a_model` in the networks'."""
        if self.action_space is None or not isinstance(sample.get("a"), Tensor):
            return dict(sample)
        return {**sample, "a_model": self.codec.encode(sample["a"])}

    def remember(self, s: Any, carry: Any, *names: str) -> tuple[dict[str, Tensor], Any]:
        """The named outputs, and the next carry of every recurrent model: a critic must follow the episode too."""
        outputs, after = dict[str, Tensor](), {}
        for key in self.bundle.recurrent:
            found, after[key] = self.bundle.step(key, s, carry[key])
            outputs |= found
        missing = [name for name in names if name not in outputs]
        return outputs | (self.bundle(s, *missing) if missing else {}), after or None

    def next_logits(self, output: Tensor) -> Tensor:
        """Of an output that also predicts later moves, the part that chooses this one. Its criterion knows which."""
        crit: Any = self.bundle.crits.get(self.name)
        return crit.next_logits(output) if hasattr(crit, "next_logits") else output

    def distribution(self, output: Tensor, mask: Tensor | None = None) -> Any:
        """What an output of `policy` or `q` says about the action, in the networks' units."""
        codec, temperature, output = self.codec, view(self.opt, ControlOptions).T, self.next_logits(output)
        if isinstance(codec, CompositeCodec):
            if mask is not None:
                raise UsageError("action masks cannot be used with Dict or Tuple actions")
            return Mixed(output, temperature, codec.choices, codec.dimensions)
        kind = None if codec.discrete else self.continuous
        width = codec.width and codec.width * (kind.outputs if kind else 1)
        if output.ndim != 2 or (width and output.shape[1] != width):
            layout = ": the means, then the log standard deviations" if kind and kind.outputs == 2 else ""
            raise BundleError(
                f"{self.name!r} returned shape {list(output.shape)}, not [B, {width or 'actions'}]{layout}"
            )
        if kind is None:
            return Categorical(output, mask, temperature, codec.sizes)
        return kind(output, temperature * (view(self.opt, NoiseOptions).action_noise if kind is Deterministic else 1))

    @property
    def observes_mask(self) -> bool:
        """As RLlib and PettingZoo put it into the observation."""
        parts = getattr(self.observation_space, "spaces", None)
        inside = parts.get("action_mask") if isinstance(parts, Mapping) else None
        return inside is not None and self.codec.discrete and inside.shape == (self.codec.width,)

    def mask_in(self, s: Any) -> Tensor | None:
        return s["action_mask"] != 0 if self.observes_mask else None

    def answer(self, obs: Any, mask: Any, function: Callable[[Any, Tensor | None], Any]) -> Any:
        """Apply a function of batches to one observation or many, and answer in kind: NumPy or torch."""
        if self.columns is not None and hasattr(obs, "keys"):
            obs = self.columns.observation_of(obs)
        obs = dict(obs) if isinstance(obs, Mapping) else obs  # such as a tokenizer's BatchEncoding
        if isinstance(self.observation_space, Box) and isinstance(obs, dict) and obs.keys() == IN_TURNS:
            obs, mask = obs["observation"], obs["action_mask"] if mask is None else mask
        s, single = self._batch(obs)
        legal = self.mask_in(s)
        if mask is not None:
            parts = mask if isinstance(mask, tuple) else (mask,)
            legal = torch.cat([torch.as_tensor(part).bool().to(self.device) for part in parts], dim=-1)
            legal = legal[None] if single else legal
            if not all(part.any(-1).all() for part in legal.split(self.codec.sizes or legal.shape[-1], dim=-1)):
                raise UsageError("the mask leaves no legal action")
        with self.bundle.inference():
            result = function(s, legal)
        given = optree.tree_leaves(obs)[0]

        def in_kind(part: Tensor) -> Any:
            answers = part.to(given.device) if isinstance(given, Tensor) else part.cpu().numpy()
            return answers[0] if single else answers

        return optree.tree_map(in_kind, result)

    def as_logged(self, action: Any) -> Any:
        """An answer, with a log's categories in the place of their indices."""
        if self.columns is None or self.columns.categories is None:
            return action
        if not isinstance(action, Tensor):
            return self.columns.values_of(action)
        values = self.columns.values_of(action.numpy(force=True))
        return values if self.columns.has_text_actions else torch.as_tensor(values, device=action.device)

    def check_start(self, saved: Mapping[str, Any], path: object) -> None:
        """Refuse the weights of a log's policy where its inputs or its actions would mean something else."""
        if not saved.get("columns") or self.action_space is None:
            return
        theirs, ours = Columns(**saved["columns"]), self.columns
        if ours is not None and (ours.observations, ours.actions) != (theirs.observations, theirs.actions):
            raise UsageError(f"{path} has learned from other columns: {listed(theirs.observations + theirs.actions)}")
        if ours is None and not theirs.has_actions_of(self.action_space):
            raise UsageError(
                f"to {path}, {theirs.describe_actions()}, but the environment has {self.action_space}. "
                "Train on the log with this --env first"
            )
        if ours is not None and ours.categories != theirs.categories:  # another range is soon learned
            raise UsageError(f"to {path}, {theirs.describe_actions()}, but here {ours.describe_actions()}")

    def _batch(self, obs: Any) -> tuple[Any, bool]:
        shape = self.observation_shape
        if self.observation_space is not None:
            tree = spaces.space_tree(self.observation_space)
            try:
                obs, shape = spaces.map_parts(_as_array, tree, obs), optree.tree_leaves(tree)[0].shape
            except (LookupError, TypeError, ValueError) as error:
                raise UsageError(f"this is not an observation of {self.observation_space}: {error!r}") from error
        elif isinstance(obs, list | np.generic | int | float):
            obs = np.asarray(obs)
        s = to_device(obs, self.device)
        found = tuple(optree.tree_leaves(s)[0].shape)
        # With nothing to go by, a vector or an image is one observation.
        single = len(found) in (0, 1, 3) if shape is None else len(found) == len(shape)
        if self.observation_space is not None and found[not single :] != shape:
            raise UsageError(f"an observation has shape {shape}, so {found} is neither one observation nor a batch")
        return (map_tensors(lambda leaf: leaf[None], s) if single else s), single

    def state_dict(self) -> dict[str, Any]:
        known = [spaces.describe(space) for space in (self.observation_space, self.action_space) if space is not None]
        inferred: dict[str, Any] = {"observation_shape": self.observation_shape, "regression": self.regression}
        inferred["spreads_inputs"] = self.bundle.spreads_inputs
        inferred["columns"] = self.columns and asdict(self.columns)
        return {"spaces": known, **inferred, "env_statistics": self.env_statistics, "masked": self.masked}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        if saved["spaces"]:
            ours = self.observation_space, self.action_space
            self.bind(*map(spaces.rebuild, saved["spaces"]))
            if ours[0] is not None and ours[1] is not None:  # an older checkpoint lacks the dtype of a Discrete
                self.bind(ours[0], ours[1])
        self.observation_shape, self.regression = saved["observation_shape"], saved["regression"]
        self.env_statistics = saved.get("env_statistics")
        self.masked = saved.get("masked")
        self.columns = Columns(**saved["columns"]) if saved.get("columns") else None
        self.bundle.spreads_inputs |= saved.get("spreads_inputs", False)


def _as_array(space: Space, part: Any) -> Any:
    return part if isinstance(part, Tensor) else np.asarray(part, space.dtype)
