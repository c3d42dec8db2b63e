"""Steps environments with a policy, keeps its carry, and scores the episodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import optree
import torch

from bundles.recurrent import where_rows
from forward_models.envs.base import ENDLESS_EPISODE, LEARN_FROM, Environments
from forward_models.envs.orders import Order
from forward_models.envs.tensor_bridge import on_host
from framework.acting.actor import Actor
from framework.acting.policy import Extras, Policy
from framework.errors import Diverged
from framework.io.tensors import to_device

Step = tuple[dict[str, Any], np.ndarray]  # NumPy arrays, a row an environment; and which rows hold a transition
OnEpisode = Callable[[int, dict[str, float]], None]


class Collector:
    """`on_episode(row, scores)` gets the return, the length and the info of each episode that ends."""

    def __init__(self, envs: Environments, actor: Actor, policy: Policy, on_episode: OnEpisode) -> None:
        actor.bind(envs.observation_space, envs.action_space)
        self.envs, self.policy, self._codec, self._device = envs, policy, actor.codec, actor.device
        self._actor = actor
        self.on_episode, self.started, self.has_cut_endless = on_episode, False, False
        self.info_keys: Sequence[str] = ()  # that join the samples
        self.act: Callable[..., tuple[torch.Tensor, Extras, Any]] = policy.act  # or a compiled form of it

    def reset(self, seeds: Sequence[int]) -> None:
        count = self.envs.count
        self.envs.reset(seeds)
        self._actor.masked = self._actor.masked or self.envs.mask is not None
        self.started, self._carry = True, self.policy.initial_carry(self.envs.rows)
        self._returns, self._lengths = np.zeros(count), np.zeros(count, int)
        self._infos: list[dict[str, float]] = [{} for _ in range(count)]

    def step(self, policy: Policy | None = None, active: np.ndarray | None = None, cut: bool = False) -> Step:
        """One step of all environments, or of the `active` ones. `cut` truncates every episode."""
        envs, s, mask = self.envs, self.envs.obs, self.envs.mask
        legal = None if mask is None else to_device(mask, self._device)
        act = self.act if policy is None else policy.act
        if not self.policy.takes(self._carry):
            self._carry = self.policy.initial_carry(envs.rows)
        action, extras, self._carry = act(to_device(s, self._device), legal, self._carry)
        a = action.numpy(force=True)
        if not (self._codec.discrete or np.isfinite(a).all()):
            raise Diverged("an action is not finite")
        step = envs.step(self._codec.fit(a), active)
        made = {**step.extras, "s": s, "a": a, "r": step.r, "s_next": step.s_next, "terminated": step.terminated}
        made["truncated"] = ~step.terminated if cut else step.truncated
        for name, value in extras.items():
            made[name] = value.numpy(force=True) if type(value) is torch.Tensor else optree.tree_map(on_host, value)
        if mask is not None:
            made |= {"mask": mask, "mask_next": step.mask_next}
        if self.info_keys and step.info:
            made["info"] = {key: np.array([each.get(key, np.nan) for each in step.info]) for key in self.info_keys}
        game = step.game or step
        self._ended = np.ones_like(game.valid) if cut else game.terminated | game.truncated
        self._score(game.r, self._ended, game.valid, game.info)
        if LEARN_FROM in made:
            made |= made.pop(LEARN_FROM)
            made["truncated"] = made["truncated"] & ~made["terminated"]
        if self._carry is not None and (ended := made["terminated"] | made["truncated"] | ~step.valid).any():
            self._restart_carry(torch.as_tensor(ended, device=self._device))
        return made, step.valid

    def _restart_carry(self, rows: torch.Tensor) -> None:
        self._carry = where_rows(rows, self.policy.initial_carry(len(rows)), self._carry)

    def _score(self, r: np.ndarray, ended: np.ndarray, valid: np.ndarray, infos: Sequence[dict[str, float]]) -> None:
        self._returns += r * valid
        self._lengths += valid
        for row in np.flatnonzero(valid).tolist() if any(infos) else ():
            self._infos[row].update(infos[row])
        for row in (valid & ended).nonzero()[0].tolist():
            self.on_episode(row, {"return": self._returns[row], "length": self._lengths[row], **self._infos[row]})
            self._returns[row], self._lengths[row], self._infos[row] = 0, 0, {}

    def episodes(self, count: int, limit: int | None) -> Iterator[Step]:
        """After a reset, an episode in each of the first `count` environments: the first to end would be short ones."""
        endless = not (limit or self.envs.has_time_limit)
        limit = ENDLESS_EPISODE if endless else limit
        active, steps = np.arange(self.envs.count) < count, 0
        while active.any():
            steps += 1
            made, valid = self.step(None, active, cut=steps == limit)
            self.has_cut_endless |= endless and steps == limit and bool(made["truncated"][valid].any())
            active = active & ~self._ended
            yield made, valid

    def state_dict(self) -> dict[str, Any]:
        scores, carry = [self._returns, self._lengths, self._infos], optree.tree_leaves(self._carry)
        return {"trails": self.envs.state_dict(), "obs": on_host(self.envs.obs), "scores": scores, "carry": carry}

    def load_state_dict(self, saved: Mapping[str, Any], orders: Sequence[Order] = ()) -> None:
        """`started` then says whether the environments are where they were."""
        leaves = optree.tree_leaves
        restored = self.envs.restore(saved["trails"], orders)
        self.started = restored and all(map(np.array_equal, leaves(on_host(self.envs.obs)), leaves(saved["obs"])))
        self._returns, self._lengths, self._infos = saved["scores"]
        # A checkpoint keeps the tensors of a carry, but not the classes that hold them.
        self._carry, tensors = self.policy.initial_carry(self.envs.rows), leaves(saved.get("carry"))
        if len(tensors) == len(leaves(self._carry)):  # or the kind of carry changed after the last step
            self._carry = optree.tree_structure(self._carry).unflatten(to_device(tensors, self._device))
