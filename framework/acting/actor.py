"""Chooses actions with a Bundle, as `--actor` and `--sampling` say."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import optree
import torch
from gymnasium import Space
from torch import Tensor

from bundles import Bundle, BundleError
from forward_models import spaces
from framework.acting.action_codec import ActionCodec, codec_for
from framework.acting.distributions import Categorical, ContinuousDistribution
from framework.config.options import Options
from framework.errors import UsageError
from framework.io.tensors import map_tensors, to_device


class Actor:
    """`head` gives the rule's continuous actions, if it has any; `discrete` is whether it can choose among a few."""

    def __init__(
        self,
        bundle: Bundle,
        opt: Options,
        device: torch.device,
        head: type[ContinuousDistribution] | None,
        discrete: bool,
    ) -> None:
        self._bundle, self.opt, self._device, self._head, self._discrete = bundle, opt, device, head, discrete
        self.units = ActionCodec(discrete)
        self.observation_space: Space | None = None
        self.action_space: Space | None = None
        # Recorded data has no spaces, so the supervised rule notes these two.
        self.observation_shape: tuple[int, ...] | None = None
        self.regression = False
        self.progress = 1.0  # of the budget, for the schedule of epsilon

    def bind(self, observation_space: Space, action_space: Space) -> None:
        """Take on an environment's spaces, and refuse ones that the rule or the agent's past rules out."""
        spaces.space_tree(observation_space)
        units = codec_for(action_space, self._device)
        rule = f"--optim {self.opt.optim}"
        if not (self._discrete if units.discrete else self._head):
            needed = "Box" if units.discrete else "Discrete or MultiDiscrete"
            raise UsageError(f"{rule} needs {needed} actions, but the environment has {action_space}")
        if not (units.bounded or self._discrete):
            raise UsageError(f"{rule} needs actions with finite bounds, but the environment has {action_space}")
        for ours, theirs in ((self.observation_space, observation_space), (self.action_space, action_space)):
            if ours is not None and not spaces.same_space(ours, theirs):
                raise UsageError(f"the agent was made for {ours}, but the environment has {theirs}")
        self.observation_space, self.action_space, self.units = observation_space, action_space, units

    @property
    def eps(self) -> float:
        setting = self.opt.built_in
        eps, start, span = setting("eps", 0), setting("eps_start"), setting("eps_fraction")
        return eps if start is None or not span else eps + (start - eps) * max(1 - self.progress / span, 0)

    def next_logits(self, output: Tensor) -> Tensor:
        """Of an output that also predicts later moves, the part that chooses this one. Its criterion knows which."""
        crit: Any = self._bundle.crits.get(self.opt.actor)
        return crit.next_logits(output) if hasattr(crit, "next_logits") else output

    def distribution(self, output: Tensor, mask: Tensor | None = None) -> Any:
        """What an output of `policy` or `q` says about the action, in the networks' units."""
        units, setting, output = self.units, self.opt.built_in, self.next_logits(output)
        head = None if units.discrete else self._head
        width = units.width and units.width * (head.outputs if head else 1)
        if output.ndim != 2 or (width and output.shape[1] != width):
            layout = ": the means, then the log standard deviations" if head and head.outputs == 2 else ""
            raise BundleError(
                f"{self.opt.actor!r} returned shape {list(output.shape)}, not [B, {width or 'actions'}]{layout}"
            )
        if head is None:
            return Categorical(output, mask, setting("T", 1), units.sizes)
        return head(output, setting("T", 1) * setting("action_noise", 1))

    def choose(self, s: Any, mask: Tensor | None, sampling: str | None = None) -> tuple[Tensor, Tensor]:
        """Actions in the environment's units, not yet clipped, and the greedy ones. `sampling` beats the options."""
        output = self._bundle.output(self.opt.actor, s)
        if self.regression:
            return output, output
        choices = self.distribution(output, mask)
        eps, sampling = (0, sampling) if sampling else (self.eps, self.opt.sampling)
        action = greedy = choices.mode()
        if sampling == "uniform":
            action = self._uniform(choices, greedy)
        elif sampling != "max":
            action = _mix(choices.sample, greedy, self.opt.built_in("explore_rate", 1))
        if eps:
            action = _mix(lambda: self._uniform(choices, greedy), action, eps)
        decoded = self.units.decode(action)
        return decoded, decoded if action is greedy else self.units.decode(greedy)

    def _uniform(self, choices: Any, like: Tensor) -> Tensor:
        return choices.uniform() if self.units.discrete else torch.empty_like(like).uniform_(-1, 1)

    def act(self, obs: Any, mask: Any, sampling: str | None = None) -> Any:
        def fitted(s: Any, legal: Tensor | None) -> Tensor:
            action = self.choose(s, legal, sampling)[0]
            return torch.from_numpy(self.units.fit(action.cpu().numpy()))

        return self.answer(obs, mask, fitted)

    def answer(self, obs: Any, mask: Any, function: Callable[[Any, Tensor | None], Tensor]) -> Any:
        """Apply a function of batches to one observation or many, and answer in kind: NumPy or torch."""
        s, single = self._batch(obs)
        legal = None
        if mask is not None:
            parts = mask if isinstance(mask, tuple) else (mask,)
            legal = torch.cat([torch.as_tensor(part, device=self._device).bool() for part in parts], dim=-1)
            legal = legal[None] if single else legal
            if not all(part.any(-1).all() for part in legal.split(self.units.sizes or legal.shape[-1], dim=-1)):
                raise UsageError("the mask leaves no legal action")
        with self._bundle.inference():
            result = function(s, legal)
        given = optree.tree_leaves(obs)[0]
        answers = result.to(given.device) if isinstance(given, Tensor) else result.cpu().numpy()
        return answers[0] if single else answers

    def _batch(self, obs: Any) -> tuple[Any, bool]:
        shape = self.observation_shape
        if self.observation_space is not None:
            tree = spaces.space_tree(self.observation_space)
            try:
                obs, shape = spaces.map_parts(_as_array, tree, obs), optree.tree_leaves(tree)[0].shape
            except (LookupError, TypeError, ValueError) as error:
                raise UsageError(f"this is no observation of {self.observation_space}: {error!r}") from error
        elif isinstance(obs, list | np.generic | int | float):
            obs = np.asarray(obs)
        s = to_device(obs, self._device)
        found = tuple(optree.tree_leaves(s)[0].shape)
        # With nothing to go by, a vector or an image is one observation.
        single = len(found) in (0, 1, 3) if shape is None else len(found) == len(shape)
        if self.observation_space is not None and found[not single :] != shape:
            raise UsageError(f"an observation has shape {shape}, so {found} is neither one nor a batch")
        return (map_tensors(lambda leaf: leaf[None], s) if single else s), single

    def state_dict(self) -> dict[str, Any]:
        known = [spaces.describe(space) for space in (self.observation_space, self.action_space) if space is not None]
        return {"spaces": known, "observation_shape": self.observation_shape, "regression": self.regression}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        if saved["spaces"]:
            self.bind(*map(spaces.rebuild, saved["spaces"]))
        self.observation_shape, self.regression = saved["observation_shape"], saved["regression"]


def _as_array(space: Space, part: Any) -> Any:
    return part if isinstance(part, Tensor) else np.asarray(part, space.dtype)


def _mix(sometimes: Callable[[], Tensor], otherwise: Tensor, chance: float) -> Tensor:
    if chance >= 1:
        return sometimes()
    coins = torch.rand(otherwise.shape[0])
    if min(coins.tolist()) >= chance:  # as most steps are
        return otherwise
    chosen = (coins < chance).to(otherwise.device).view(-1, *[1] * (otherwise.ndim - 1))
    return torch.where(chosen, sometimes(), otherwise)
