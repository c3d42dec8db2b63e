"""Batches from a replay memory, with the environments stepped between them."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bundles.scaling import moments
from framework.buffers.storage import ReplayMemory
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.learning.metrics import Latest
from framework.streams.environments import Continuing
from framework.streams.stream import Batch

CHUNK = 1024  # transitions read at a time when the whole warm-up is measured


class Replay(Continuing):
    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        opt, envs = self.opt, self.envs
        self.memory = ReplayMemory(
            opt.replay_capacity,
            envs.count,
            envs.observation_space,
            envs.action_space,
            envs.stacked_frames,
            self.state.peers,
        )
        self._random = np.random.default_rng([opt.seed, self.state.rank] if self.state.rank else opt.seed)
        self._warm = False
        self._unspent_steps = self._owed_updates = 0
        budget = opt.total_steps or (opt.maxepoch or 0) * opt.epoch_size
        learners = self.state.peers // self.group.size  # asynchronous ones warm up each for itself
        if 0 < budget <= opt.warmup * learners and not self.group.rank and self.state.rank <= 1:
            each = f" of each of {learners} learners" if learners > 1 else ""
            warnings.warn(
                f"the budget of {budget} steps ends within --warmup {opt.warmup}{each}: nothing will train",
                stacklevel=1,
            )

    def batches(self) -> Iterator[Batch]:
        opt, state, rule = self.opt, self.state, self.agent.rule
        while (self._owed_updates and not state.stopped) or self.epoch_goes_on():
            if self._owed_updates:
                self._owed_updates -= 1
                places = self.memory.draw(len(self.group.part(opt.batchsize)) * rule.replay_batches, self._random)
                sample = self.memory.read(*places, opt.return_steps, rule.discount)
                yield to_device(sample, self.agent.device), 0
            else:
                yield None, self._gather()
        if self.agent.actor.eps:
            state.log("eps", Latest(self.agent.actor.eps))

    def _gather(self) -> int:
        opt, before = self.opt, self.state.samples
        self.agent.actor.progress = self.state.progress
        made, valid = self.step("uniform" if before < opt.warmup and not opt.init_from else None)
        self.memory.add(made, valid)
        count = self.group.total(int(np.count_nonzero(valid)))
        if not self._warm and before + count >= opt.warmup:
            self._end_warmup()
        self._unspent_steps += min(max(before + count - opt.warmup, 0), count)
        rounds, self._unspent_steps = divmod(self._unspent_steps, opt.opt_interval)
        self._owed_updates += rounds * opt.updates_per_opt
        return count

    def _end_warmup(self) -> None:
        self._warm = True
        slots, envs = self.memory.everything()
        reward, parts = 0.0, []
        for start in range(0, len(slots), CHUNK):
            chunk = self.memory.read(slots[start : start + CHUNK], envs[start : start + CHUNK])
            reward += chunk["r"].sum()
            if self.opt.normalize_obs:
                parts.append(moments(to_device(chunk["s"], self.agent.device)))
        # Fixed from here on: statistics that moved would change the meaning of all that the models have learned.
        self.agent.observe("warmup", parts)
        rewards, steps = zip(*self.group.gather((reward, len(slots))), strict=True)
        self.agent.rule.warmed_up(mean_reward=float(sum(rewards) / sum(steps)))

    @property
    def saved_bytes(self) -> int:
        return self.memory.used_bytes

    def state_dict(self) -> dict[str, Any]:
        counters = [self._warm, self._unspent_steps, self._owed_updates, self.agent.actor.progress]
        ours = {"memory": self.memory.state_dict(), "random": self._random.bit_generator.state, "counters": counters}
        return super().state_dict() | ours

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.memory.load_state_dict(saved["memory"])
        if not self.started:
            self.memory.end_episodes()
        self._random.bit_generator.state = saved["random"]
        self._warm, self._unspent_steps, self._owed_updates, self.agent.actor.progress = saved["counters"]

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        """Each environment's ring goes to the rank that now has that environment."""
        before, now = len(shares[0]["memory"]["written"]), self.envs.count
        if before * len(shares) != now * self.group.size:
            raise UsageError(
                f"the saved replay memory is of {before * len(shares)} environments, but {self.group.size} processes "
                f"would have {now * self.group.size}: resume with {len(shares)}"
            )
        super().load_shares(shares)
        for rank, share in enumerate(shares):
            self.memory.load_state_dict(share["memory"], rank * before - self.group.rank * now)
        self.memory.end_episodes()
        self._random = np.random.default_rng([self.opt.seed, self.state.rank, self.state.samples])
        self._warm, self._unspent_steps, self._owed_updates, self.agent.actor.progress = shares[0]["counters"]
