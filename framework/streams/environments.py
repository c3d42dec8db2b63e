"""What every stream on environments shares: opening them, and a collector that steps them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, nan
from typing import Any

from gymnasium import Env, Space
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from forward_models.envs import atari
from forward_models.envs.base import Environments
from forward_models.envs.copies import are_untouched
from forward_models.envs.global_state import WithState
from forward_models.envs.make import own_vector
from forward_models.envs.multi_agent import AgentRows, JointEnv
from forward_models.envs.plain import as_env
from forward_models.envs.pool import Pool
from forward_models.envs.vector import Vector
from forward_models.seeds import derive_seed
from framework.acting.collector import Collector, Step
from framework.acting.policy import Policy
from framework.callbacks.steering import TrainingEnvs
from framework.comm.ranks import say
from framework.config.defaults import Fact, Facts
from framework.config.experience import EnvOptions, NetworkOptions
from framework.config.options import Options, chosen, view
from framework.config.run import DeviceOptions, RunOptions
from framework.config.settle import SHORT_LIMIT
from framework.errors import UsageError
from framework.learning.metrics import Occasional
from framework.streams import sizes
from framework.streams.first_steps import FirstSteps
from framework.streams.horizon import Horizon
from framework.streams.stream import Stream

MIN_VECTOR = 8  # copies, below which a vector's fixed cost is the larger
COMPARED = 64  # of a script's environments, before a vector takes their place


def as_simulator(env: Any) -> Any:
    return env if isinstance(env, VectorEnv | Environments) else as_env(env)


def spaces_of(simulator: Any) -> tuple[Space, Space]:
    """Those of one agent in one environment."""
    if isinstance(simulator, VectorEnv):
        return simulator.single_observation_space, simulator.single_action_space
    if isinstance(simulator, JointEnv):
        return simulator.agent_spaces
    return simulator.observation_space, simulator.action_space


def time_limit_of(simulator: Any, opt: Options) -> int:
    """0 if it has none."""
    declared = getattr(getattr(simulator, "spec", None), "max_episode_steps", None)
    return view(opt, EnvOptions).max_episode_steps or declared or 0


def facts_of(simulator: Any, opt: Options) -> Facts:
    several = isinstance(simulator, JointEnv) and len(simulator.agents) > 1
    facts = {Fact.CONTINUOUS: isinstance(spaces_of(simulator)[1], Box), Fact.SEVERAL_AGENTS: several}
    facts[Fact.SHORT_EPISODES] = 0 < time_limit_of(simulator, opt) <= SHORT_LIMIT
    return facts | {Fact.COOPERATIVE: getattr(simulator, "is_cooperative", False)}


def _preprocessed(make: Callable[[], Any], is_guess: bool) -> Any:
    env = make()
    if is_guess and atari.is_bare(env):
        raise UsageError(
            "Moyo cannot tell which frames your models were made for: "
            "give --atari for the standard preprocessing, or --no-atari for raw frames"
        )
    return atari.preprocessed_if_bare(env)


def _with_state(make: Callable[[], Any]) -> WithState:
    return WithState(make())


@dataclass
class _Stepping(EnvOptions, DeviceOptions, RunOptions): ...


class EnvStream(Stream):
    envs: Environments
    takes_own_vector = False  # whether --vector_env applies
    vector_kind, collector_kind = Vector, Collector

    def open(self, make: Callable[[], Any]) -> None:
        self.env_opt = opt = view(self.state.opt, _Stepping)
        make = self._with_atari(make) if opt.atari else make
        if view(self.state.opt, NetworkOptions).critic_state:
            make = partial(_with_state, make)
        made = [make()]
        if vector := self._own_vector(made, make):
            for env in made:
                env.close()
            made = [vector]
            if opt.nprocess or opt.nthread:
                say("--nthread and --nprocess need --no-vector_env: this environment vectorizes itself.")
        first = self.claim(made.pop(0))
        if isinstance(first, Environments):
            self.envs = first
            sizes.require(
                first.count * sizes.transition_bytes(first.observation_space), "num_forward_models", first.count
            )
        elif isinstance(first, VectorEnv):
            self.envs = self.vector_kind(first, self.partition, opt)
        else:
            watched = sizes.watched(make, self._count())
            more = make if opt.nprocess else lambda: self.claim(made.pop(0) if made else watched())
            self.envs = Pool(
                first := as_env(first), more, self._count(), self.partition, opt, self.callbacks.init_thread
            )
            self.envs = AgentRows(self.envs, first) if isinstance(first, JointEnv) else self.envs
        self.cleanup.callback(self.envs.close)
        for spare in made:
            spare.close()
        policy = self.agent.policy.with_sampling("max") if self.partition == "test" else self.agent.policy
        self.collector = self.collector_kind(self.envs, self.agent.actor, policy, self._log_episode)
        if self.partition == "train":
            self.collector.act = partial(self._act, type(policy).act, policy)

    def _act(self, *call: Any) -> Any:
        """Eager before the first update, so that both compile at once, and with the statistics for normalization."""
        if self.state.step:
            return self.agent.compiler.call("acting", *call)
        self.agent.compiler.expect("acting", *call)
        act, *arguments = call
        return act(*arguments)

    def _with_atari(self, make: Callable[[], Any]) -> Callable[[], Any]:
        is_guess = self.agent.has_own_models and not chosen(self.state.opt, "atari")
        # --model_name and --encoder are told the space, and build for it.
        named = view(self.state.opt, NetworkOptions)
        return partial(_preprocessed, make, is_guess and not (named.model_name or named.encoder))

    def _own_vector(self, made: list[Any], make: Callable[[], Any]) -> VectorEnv | None:
        """The environment's own vector form, if it can stand in. `made` has the first one, and may gain more."""
        count, opt = self._count(), self.env_opt
        if not (opt.vector_env and self.takes_own_vector and count >= MIN_VECTOR and isinstance(made[0], Env)):
            return None
        if not (opt.episodes or chosen(self.state.opt, "vector_env")):  # its resets are steps that no budget counts
            return None
        # Before a vector allocates its arrays.
        sizes.require(count * sizes.MODEL_BYTES, "num_forward_models", opt.num_forward_models or 1)
        if (vector := own_vector(made[0], count)) is None or chosen(self.state.opt, "vector_env"):
            return vector
        made.extend(make() for _ in range(min(count, COMPARED) - 1))
        if are_untouched(made):
            return vector
        vector.close()
        return None

    def require_memory(self, flag: str, value: int, steps: int, rows: int, trained_rows: int) -> None:
        """For a batch of `rows` transitions, from so many steps of the collector."""
        space = self.envs.observation_space
        held = steps * sizes.STEP_BYTES + rows * sizes.transition_bytes(space)
        sizes.require(held + trained_rows * sizes.update_bytes(self.agent, space.shape), flag, value)

    def _log_episode(self, row: int, scores: dict[str, float]) -> None:
        for name, value in (scores | {key: Occasional(scores.get(key, nan)) for key in self.env_opt.info_keys}).items():
            self.log(name, value)

    def statistics(self) -> list[dict[str, Any]]:
        return self.envs.statistics() if self.collector.started else []

    def _count(self) -> int:
        """The same on every rank, since each must make as many updates of a rollout."""
        return -(-(self.env_opt.num_forward_models or 1) // self.state.peers)

    def restart(self, gathered: int = 0) -> None:
        """The seeds depend on the place in the run, so episodes that restart on resuming are new ones."""
        if not self.collector.started and (statistics := self.agent.actor.env_statistics):
            self.envs.load_statistics(statistics, frozen=False)
        first, place = self.state.rank * self.envs.count, self.state.samples + gathered
        self.collector.reset([derive_seed(self.state.seed, 0, place, first + n) for n in range(self.envs.count)])


class ContinuingStream(EnvStream):
    """Its episodes run on from one batch into the next, so a checkpoint has to hold them."""

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        self.horizon = Horizon(self.state, self.envs.rows)
        self.first_steps = FirstSteps(self.state, self.envs)
        self.steering = self.state.training_envs = TrainingEnvs(self.envs.obey)
        if not self.env_opt.episodes:
            self.state.budget_unit = self.envs.rows * self.group.size
            if (self._budget.total_steps or inf) < self.state.budget_unit:
                raise UsageError("--episodes 0 needs a --total_steps that has a step for each of --num_forward_models")

    def step(self, policy: Policy | None = None) -> Step:
        if not self.collector.started:
            self.restart()
        made, valid = self.collector.step(policy)
        self.horizon.see(made["terminated"], made["truncated"], valid)
        self.first_steps.see(made, valid)
        return made, valid

    def end_pass(self) -> None:
        super().end_pass()
        self.first_steps.end_pass()
        if self.envs.has_stale_copies():
            self.state.warn(
                "stale",
                "Something that forward_model_generator uses has changed, but the processes of --nprocess have copies "
                "from the start. To reach their environments, use state.envs.set_attr.",
            )

    def state_dict(self) -> dict[str, Any]:
        # To play the episodes again would be steps outside the budget.
        episodes = self.collector.state_dict() if self.collector.started and self.env_opt.episodes else None
        if self.steering.orders:
            self.steering.forget_overruled(self.steering.given - self.envs.orders_in_log())
        return {"episodes": episodes, "horizon": self.horizon.state_dict(), "steering": self.steering.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.horizon.load_state_dict(saved.get("horizon", {}))
        if not saved.get("episodes"):
            self._repeat_orders(saved)
            return
        self.steering.load_state_dict(saved.get("steering"))
        self.collector.load_state_dict(saved["episodes"], self.steering.orders)
        if self.group.total(not self.collector.started):
            say(
                f"{self.envs.name} is not deterministic, or its episodes are too long to play again: "
                "they restart, so the run will differ from an unbroken one."
            )

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        self.horizon.is_watching &= bool(shares[0].get("horizon"))
        self._repeat_orders(shares[0])
        say("The episodes that were under way restart.")

    def _repeat_orders(self, saved: dict[str, Any]) -> None:
        if "steering" in saved:
            self.steering.load_state_dict(saved["steering"])
            for order in self.steering.orders:
                self.envs.obey(order)
