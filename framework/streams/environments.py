"""What every stream on environments shares: opening them, acting in them, and scoring their episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import optree
from gymnasium.vector import VectorEnv

from forward_models.envs.base import Environments
from forward_models.envs.pool import Pool
from forward_models.envs.vector import Vector
from forward_models.seeds import derive_seed
from framework.comm.ranks import say
from framework.errors import Diverged
from framework.io.tensors import to_device
from framework.streams.stream import Stream

ENDLESS_EPISODE = 10_000  # steps after which a whole episode is cut, if nothing else limits it
Transitions = dict[str, Any]  # NumPy arrays, one row an environment


class Playing(Stream):
    envs: Environments

    def open(self, make: Callable[[], Any]) -> None:
        opt: Any = self.opt
        first = self.claim(make())
        if isinstance(first, Environments):
            self.envs = first
        elif isinstance(first, VectorEnv):
            self.envs = Vector(first, self.partition, opt)
        else:
            more = make if opt.nprocess else lambda: self.claim(make())
            self.envs = Pool(first, more, self._count(), self.partition, opt, self.callbacks.init_thread)
        self.cleanup.callback(self.envs.close)
        self.agent.actor.bind(self.envs.observation_space, self.envs.action_space)
        self.started = False

    def _count(self) -> int:
        """The same on every rank, since each must make as many updates of a rollout."""
        return -(-(self.opt.num_forward_models or 1) // self.state.peers)

    def fresh_seeds(self, gathered: int = 0) -> list[int]:
        """They depend on the place in the run, so episodes that restart on resuming are new ones."""
        first, place = self.state.rank * self.envs.count, self.state.samples + gathered
        return [derive_seed(self.opt.seed, 0, place, first + n) for n in range(self.envs.count)]

    def reset(self, seeds: Sequence[int]) -> None:
        count = self.envs.count
        self.envs.reset(seeds)
        self.started = True
        self._returns, self._lengths = np.zeros(count), np.zeros(count, int)
        self._infos: list[dict[str, float]] = [{} for _ in range(count)]

    def step(
        self, sampling: str | None = None, active: np.ndarray | None = None, cut: bool = False
    ) -> tuple[Transitions, np.ndarray]:
        """One step of the environments, and which rows hold a transition. `cut` truncates every episode."""
        if not self.started:
            self.reset(self.fresh_seeds())
        envs, actor, device = self.envs, self.agent.actor, self.agent.device
        s, mask = envs.obs, envs.mask
        with self.agent.bundle.inference(self.opt.actor):
            legal = None if mask is None else to_device(mask, device)
            chosen, greedy = actor.choose(to_device(s, device), legal, sampling)
        a = chosen.numpy(force=True)
        if not (actor.units.discrete or np.isfinite(a).all()):
            raise Diverged("an action is not finite")
        step = envs.step(actor.units.fit(a), active)
        made = {**step.extras, "s": s, "a": a, "r": step.r, "s_next": step.s_next, "terminated": step.terminated}
        made["truncated"] = ~step.terminated if cut else step.truncated
        differs = np.zeros(envs.count, bool) if chosen is greedy else a != greedy.numpy(force=True)
        made["explored"] = differs if differs.ndim == 1 else differs.reshape(envs.count, -1).any(1)
        if mask is not None:
            made |= {"mask": mask, "mask_next": step.mask_next}
        self._score(made, step.valid, step.info)
        return made, step.valid

    def _score(self, made: Transitions, valid: np.ndarray, infos: Sequence[dict[str, float]]) -> None:
        self._returns += made["r"] * valid
        self._lengths += valid
        if self.opt.info_keys:
            for row in np.flatnonzero(valid).tolist():
                self._infos[row].update(infos[row])
        for row in (valid & (made["terminated"] | made["truncated"])).nonzero()[0].tolist():
            for name, value in {"return": self._returns[row], "length": self._lengths[row], **self._infos[row]}.items():
                self.state.log(name, value)
            self._returns[row], self._lengths[row], self._infos[row] = 0, 0, {}

    def play_round(self, count: int, sampling: str | None = None) -> Iterator[tuple[Transitions, np.ndarray]]:
        """After a reset, one whole episode in each of the first `count` environments.

        Taking whichever episodes end first would favour the short ones.
        """
        limit = self.opt.max_episode_steps or (None if self.envs.has_time_limit else ENDLESS_EPISODE)
        active, steps = np.arange(self.envs.count) < count, 0
        while active.any():
            steps += 1
            made, valid = self.step(sampling, active, cut=steps == limit)
            active = active & ~(made["terminated"] | made["truncated"])
            yield made, valid


class Continuing(Playing):
    """Its episodes run on from one batch into the next, so a checkpoint has to hold them."""

    def state_dict(self) -> dict[str, Any]:
        if not self.started:
            return {"episodes": None}
        scores = [self._returns, self._lengths, self._infos]
        return {"episodes": {"trails": self.envs.state_dict(), "obs": self.envs.obs, "scores": scores}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if episodes := saved["episodes"]:
            self.started = self.envs.restore(episodes["trails"]) and _same(self.envs.obs, episodes["obs"])
            self._returns, self._lengths, self._infos = episodes["scores"]
            if self.group.total(not self.started):
                say(
                    f"{self.envs.name} is not deterministic, or its episodes are too long to play again: "
                    "they restart, so the run will differ from an unbroken one."
                )

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        say("The episodes that were under way restart.")


def _same(one: Any, other: Any) -> bool:
    return all(map(np.array_equal, optree.tree_leaves(one), optree.tree_leaves(other)))
