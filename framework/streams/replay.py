"""Batches from a replay buffer, with the environments stepped between them."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import optree

from bundles.scaling import moments
from forward_models.envs.orders import Follower
from forward_models.envs.plain import as_env
from forward_models.envs.pool import Pool
from forward_models.spaces import space_tree
from framework.buffers.endings import Ending
from framework.buffers.prefill import Prefill
from framework.buffers.replay import ReplayBuffer, Sampler, n_step
from framework.buffers.sparsity import are_action_costs
from framework.buffers.storage import FrameStorage
from framework.config.experience import REPLAY_NEEDS, ReplayOptions
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.learning.metrics import Latest
from framework.learning.normalization import fit_once, observe_rewards
from framework.streams.environments import ContinuingStream
from framework.streams.stream import Batch, Calls

CHUNK = 1024  # transitions read at a time when the whole warm-up is measured


class Replay(ContinuingStream):
    takes_own_vector = True

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        self.opt: ReplayOptions = self.agent.rule.opt
        opt, envs, rank = self.opt, self.envs, self.state.rank
        rows = len(self.group.part(opt.batchsize)) * opt.batches_per_update
        self.require_memory("batchsize", opt.batchsize, 0, rows, rows)
        spaces = envs.observation_space, envs.action_space
        self.storage = FrameStorage(opt.replay_capacity, envs.rows, *spaces, envs.stacked_frames, self.state.peers)
        self._random = np.random.default_rng([self.run.seed, rank] if rank else self.run.seed)
        for name, needed in REPLAY_NEEDS.items():
            if getattr(opt, name) != getattr(ReplayOptions, name) and not getattr(opt, needed):
                raise UsageError(f"--{name} needs --{needed}")
        self._ending, self._is_sparse = Ending(), False
        self.buffer = ReplayBuffer(self.storage, self._sampler(), self._transform(make))
        self._prefill = Prefill(opt, *spaces, self.run.seed) if opt.prefill else None
        self._warm, self._unspent_steps, self._owed_updates, self._progress = False, 0, 0, 1.0
        budget = self._budget.total_steps or (self._budget.maxepoch or 0) * self._budget.epoch_size
        learners = self.state.peers // self.group.size  # asynchronous ones warm up each for itself
        if 0 < budget <= opt.warmup * learners and not self.group.rank and self.state.rank <= 1:
            each = f" of each of {learners} learners" if learners > 1 else ""
            warnings.warn(
                f"the budget of {budget} steps ends within --warmup {opt.warmup}{each}: nothing will train",
                stacklevel=1,
            )

    def _sampler(self) -> Sampler:
        if not self.opt.prioritized:
            return Sampler()
        from framework.buffers.priorities import PrioritizedSampler  # numba is slow to import

        return PrioritizedSampler(self.storage, self.opt)

    def _transform(self, make: Callable[[], Any]) -> Callable[[FrameStorage, np.ndarray], dict[str, Any]]:
        opt = self.opt
        if not opt.her:
            return lambda storage, rows: n_step(storage, rows, opt.return_steps, opt.discount)
        if opt.return_steps > 1:
            raise UsageError("--her needs --return_steps 1: the later actions were not chosen for the new goal")
        if not isinstance(self.envs, Pool):
            raise UsageError("--her needs single environments of one agent: neither a VectorEnv nor one of PettingZoo")
        from framework.buffers.hindsight import Hindsight

        self.cleanup.callback((env := as_env(self.claim(make()))).close)
        self.steering.followers.append(Follower(env))
        return Hindsight(env, lambda: opt.her_share, self._random, self._ending)

    def batches(self) -> Iterator[Batch]:
        while (self._owed_updates and not self.state.stopped) or self.epoch_goes_on():
            if self._owed_updates:
                self._owed_updates -= 1
                count = len(self.group.part(self.opt.batchsize)) * self.opt.batches_per_update
                yield to_device(self._sample(count), self.agent.device), 0
            else:
                yield None, self._gather()
        for name, value in self.collector.policy.metrics().items():
            self.log(name, Latest(value))

    def _sample(self, count: int) -> dict[str, Any]:
        if self._prefill is None:
            return self.buffer.sample(count, self._random, self._progress)
        recorded = int(count * self.opt.prefill_share)
        return self._prefill.join(self.buffer.sample(count - recorded, self._random), recorded, self._random)

    def after_update(self, metrics: Mapping[str, Any]) -> None:
        if self.opt.prioritized or getattr(metrics.get("td_error"), "shape", None):  # by row, it is no metric
            metrics = dict(metrics)
            self.buffer.sampler.learn(self.state.sample, metrics.pop("td_error", None))
        super().after_update(metrics)

    def calls_per_sample(self) -> Calls:
        return Calls(self.opt.updates_per_opt / self.opt.opt_interval, 1 / (self.envs.rows * self.group.size))

    def _gather(self) -> int:
        opt, before, policy, self._progress = self.opt, self.state.samples, self.collector.policy, self.state.progress
        self._anneal()
        made, valid = self.step(
            policy.with_sampling("uniform") if before < opt.warmup and not self.run.init_from else None
        )
        self.buffer.add(made, valid)
        if opt.her:
            self._ending.see(made["r"], made["terminated"], valid)
        count = self.group.total(int(np.count_nonzero(valid)))
        if not self._warm and before + count >= opt.warmup:
            self._end_warmup()
        elif self._warm and opt.normalize_interval and (before + count) % opt.normalize_interval < count:
            self._update_normalization()
        self._unspent_steps += min(max(before + count - opt.warmup, 0), count)
        rounds, self._unspent_steps = divmod(self._unspent_steps, opt.opt_interval)
        self._owed_updates += rounds * opt.updates_per_opt
        return count

    def _anneal(self) -> None:
        """Repeated random actions find a sparse reward, but where rewards guide the way, they only topple a robot."""
        is_needless = self.opt.eps_if_sparse and not self._is_sparse
        self.collector.policy.anneal(1.0 if is_needless else self._progress)

    def _end_warmup(self) -> None:
        self._warm, storage, learner = True, self.storage, self.agent.learner
        indices = np.flatnonzero(storage.valid)
        chunks = np.split(indices, range(CHUNK, len(indices), CHUNK))
        recorded = [self._prefill.for_statistics()] if self._prefill else []
        if self.opt.normalize_obs:
            batches = chain(recorded, (storage.read(rows, rows) for rows in chunks))
            fit_once(learner, (to_device(batch["s"], self.agent.device) for batch in batches))
        if self.opt.normalize_reward:
            r = np.concatenate([storage.column("r", indices), *(each["r"] / each["steps"] for each in recorded)])
            observe_rewards(learner, to_device(r, self.agent.device))
        if self.opt.eps_if_sparse:
            is_sparse = are_action_costs(storage.column("r", indices), storage.column("a", indices))
            self._is_sparse = all(self.group.gather(is_sparse))
        reward = sum(storage.column("r", rows).sum() for rows in chunks)
        rewards, steps = zip(*self.group.gather((reward, len(indices))), strict=True)
        learner.saved["warmup_reward"] = float(sum(rewards) / sum(steps))

    def _update_normalization(self) -> None:
        opt, storage, learner, device = self.opt, self.storage, self.agent.learner, self.agent.device
        steps = -(-opt.normalize_interval // (self.envs.rows * self.group.size))
        rows = storage.latest(2 * steps + 1)  # a step that starts an episode writes two frames
        if opt.normalize_obs and self._has_numbers:
            learner.observe("inputs", [moments(to_device(storage.observe(rows), device))] if len(rows) else [])
        if opt.normalize_reward:
            observe_rewards(learner, to_device(storage.column("r", rows), device))

    @property
    def _has_numbers(self) -> bool:
        """Images of bytes have no statistics, and are slow to read."""
        return any(part.dtype != np.uint8 for part in optree.tree_leaves(space_tree(self.envs.observation_space)))

    @property
    def saved_bytes(self) -> int:
        return self.storage.used_bytes

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self.experience()

    def experience(self) -> dict[str, Any]:
        counters = [self._warm, self._unspent_steps, self._owed_updates, self._progress]
        ours: dict[str, Any] = {
            "memory": self.storage.state_dict(),
            "random": self._random.bit_generator.state,
            "counters": counters,
        }
        ours |= {"prefill": self._prefill and self._prefill.digest, "is_sparse": self._is_sparse}
        return ours | {"sampler": self.buffer.sampler.state_dict(), "ending": self._ending.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.storage.load_state_dict(saved["memory"])
        self.buffer.sampler.load_state_dict(saved.get("sampler", {}))
        if not self.collector.started:
            self.storage.end_episodes()
        self._random.bit_generator.state = saved["random"]
        self._load_counters(saved)

    def _load_counters(self, saved: dict[str, Any]) -> None:
        if saved.get("prefill") != (self._prefill and self._prefill.digest):
            raise UsageError("the data of --prefill has changed since the run began: start a new run with --init_from")
        self._warm, self._unspent_steps, self._owed_updates, self._progress = saved["counters"]
        if "ending" in saved:
            self._ending.load_state_dict(saved["ending"])
        self._is_sparse = saved.get("is_sparse", False)
        self._anneal()

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        """Each environment's ring goes to the rank that now has that environment."""
        before, now, peers = len(shares[0]["memory"]["written"]), self.envs.rows, self.state.peers
        if before * len(shares) != now * peers:
            raise UsageError(
                f"the saved replay buffer is of {before * len(shares)} environments, but {peers} processes or workers "
                f"would have {now * peers}: resume with {len(shares)}"
            )
        super().load_shares(shares)
        for rank, share in enumerate(shares):
            self.storage.load_state_dict(share["memory"], rank * before - self.state.place * now)
            self.buffer.sampler.load_state_dict(share.get("sampler", {}))
        self.storage.end_episodes()
        fresh = np.random.default_rng([self.run.seed, self.state.rank, self.state.samples])
        self._random.bit_generator.state = fresh.bit_generator.state
        self._load_counters(shares[0])
