"""The flags of data, environments and exploration, which several layers read."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import PositiveInt

from framework.config.flags import Trait, flag


@dataclass
class RecordOptions:
    """Recorded data."""

    batchsize: int = flag(64, "samples in a gradient step", gt=0)
    epoch_size_test: int = flag(12_800, "samples in a test pass, at most", gt=0)


@dataclass
class OfflineOptions:
    """Recorded episodes."""

    minari: tuple[str, ...] = flag((), "learn from these local Minari data sets")


@dataclass
class EnvOptions:
    """Environments."""

    env: str | None = flag(None, "a Gymnasium id, module:Id or module:factory", Trait.CODE)
    env_kwargs: dict[str, Any] = field(default_factory=dict, metadata={"help": "keyword arguments for --env"})
    nprocess: int = flag(
        0, "processes for slow Python simulators, in place of --nthread", Trait.FREE | Trait.LOCAL, ge=0, le=1024
    )
    vector_env: bool = flag(
        False, "step 8 or more copies in the environment's own vector implementation; `moyo train` does", Trait.YIELDS
    )
    atari: bool = flag(
        False, "apply the standard preprocessing of Atari games; `moyo train` does", Trait.NETWORK | Trait.YIELDS
    )
    episodes: int = flag(10, "greedy episodes in a test pass", gt=0)
    max_episode_steps: int | None = flag(None, "truncate episodes at this length", gt=0)
    info_keys: tuple[str, ...] = flag((), "keys of `info` whose last values in an episode become metrics")
    csv: str | None = flag(None, "when evaluating, write every step to this file", Trait.OUTPUT)
    video: str | None = flag(None, "when evaluating, record the episodes in this .gif or .mp4 file", Trait.OUTPUT)
    record: str | None = flag(None, "when evaluating, store the episodes as this Minari data set", Trait.OUTPUT)
    render: bool = flag(False, "when evaluating, show the episodes in a window", Trait.OUTPUT)


@dataclass
class ControlOptions:
    """Learning in an environment."""

    gamma: float = flag(0.99, "the discount", ge=0, le=1)
    T: float = flag(1.0, "the temperature of --sampling random; it scales the noise of continuous actions", gt=0)
    normalize_obs: bool = flag(False, "standardize observations, with statistics kept in the Bundle")


@dataclass
class NetworkOptions:
    """The networks."""

    hidden_sizes: tuple[PositiveInt, ...] = flag((64, 64), "the layers of the default networks", Trait.NETWORK)
    activation: Literal["relu", "tanh"] = flag("relu", "of the default networks", Trait.NETWORK)
    model_name: str | None = flag(None, "module:function that makes your own models", Trait.NETWORK | Trait.CODE)
    encoder: str | None = flag(
        None, "module:function that makes their feature extractor", Trait.NETWORK | Trait.CODE | Trait.YIELDS
    )


@dataclass
class WorkerOptions:
    """Asynchronous learning."""

    asynchronous: bool = flag(False, "workers run ahead; except with impala, they send gradients to a parameter server")
    num_workers: int | None = flag(None, "worker threads (2), or else the ranks above 0", Trait.FREE, gt=0, le=1024)
    worker_timeout: float = flag(600.0, "seconds after which a silent worker ends the run", Trait.FREE, gt=0)


@dataclass
class RolloutOptions(ControlOptions):
    """Rollouts."""

    rollout_length: int = flag(128, "steps of each environment in a rollout", gt=0)


@dataclass
class EpisodeOptions(ControlOptions):
    """Whole episodes."""

    batchsize: int = flag(1000, "whole episodes are gathered until they hold this many steps", gt=0)


@dataclass
class NoiseOptions:
    """Exploration noise."""

    action_noise: float = flag(0.1, "its standard deviation, where the bounds of an action are -1 and 1", ge=0)


@dataclass
class EpsilonOptions:
    """Epsilon-greedy exploration."""

    eps: float = flag(0.0, "the chance of a uniform action, once its schedule has ended", ge=0, le=1)
    eps_start: float | None = flag(None, "that chance at the start; without it there is no schedule", ge=0, le=1)
    eps_fraction: float = flag(0.2, "the share of the budget over which it goes from --eps_start to --eps", ge=0, le=1)


# The flags of the replay buffer that do nothing without another.
REPLAY_NEEDS = {"priority_exponent": "prioritized", "importance_exponent": "prioritized", "her_share": "her"}


@dataclass
class ReplayOptions(EpsilonOptions, ControlOptions):
    """The replay buffer."""

    batchsize: int = flag(128, "transitions in a gradient step", gt=0)
    replay_capacity: int = flag(100_000, "frames that the buffer holds", gt=0)
    warmup: int = flag(
        1000, "environment steps before the first update; without --init_from, their actions are uniform", ge=0
    )
    opt_interval: int = flag(1, "environment steps between updates", gt=0)
    updates_per_opt: int = flag(1, "updates each time", gt=0)
    return_steps: int = flag(1, "n of the n-step return", gt=0)
    prioritized: bool = flag(False, "draw transitions more often the larger their last TD error", Trait.YIELDS)
    priority_exponent: float = flag(0.6, "α of --prioritized; 0 would draw uniformly", Trait.YIELDS, ge=0, le=1)
    importance_exponent: float = flag(
        0.4, "β of --prioritized at the start; it rises to 1 over the budget", Trait.YIELDS, ge=0, le=1
    )
    her: bool = flag(False, "relabel goals in hindsight, in a goal environment", Trait.YIELDS)
    her_share: float = flag(0.8, "the share of a batch that --her relabels", Trait.YIELDS, ge=0, le=1)

    @property
    def batches_per_update(self) -> int:
        """The batches of --batchsize that one update takes."""
        return 1

    @property
    def discount(self) -> float:
        return self.gamma
