"""The flags of data, environments and exploration, which several layers read."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import PositiveInt

from framework.config.defaults import Data
from framework.config.flags import Trait, flag

SAMPLE, DATASET_DIR = "moyo_sample", "./dataset"
WITH_SPACES = Data.ENVIRONMENT | Data.EPISODES  # these have Gymnasium's spaces, and the networks that fit them
ONLINE = Data.ENVIRONMENT
LIVE = ~Data.EPISODES  # the agent acts while it learns


@dataclass
class RecordOptions:
    """Recorded data."""

    batchsize: int = flag(64, "the batch size", Trait.SOFT | Trait.TUNING, gt=0)
    epoch_size_test: int = flag(12_800, "the most test samples that an evaluation uses", gt=0)


@dataclass
class DataSetOptions:
    """The data set."""

    datasource: str = flag(SAMPLE, "the data set, by the name that `moyo index` was given; A,B mixes two of games")
    dataset_dir: str | None = flag(
        None, f"the folder of --datasource; {DATASET_DIR} by default", Trait.FREE | Trait.LOCAL
    )


@dataclass
class OfflineOptions:
    """Recorded episodes."""

    minari: tuple[str, ...] = flag((), "learn from these local Minari data sets")


@dataclass
class EnvOptions:
    """Environments."""

    env: str | None = flag(
        None, "the environment: a Gymnasium id, module:Id or module:factory", Trait.CODE, only=WITH_SPACES
    )
    env_kwargs: dict[str, Any] = field(
        default_factory=dict, metadata={"help": "keyword arguments for --env", "only": WITH_SPACES}
    )
    test_env: str | None = flag(None, "the environment of evaluations; --env by default", Trait.CODE, only=ONLINE)
    test_env_kwargs: dict[str, Any] = field(
        default_factory=dict, metadata={"help": "its arguments, which are merged over --env_kwargs", "only": ONLINE}
    )
    nprocess: int = flag(
        0,
        "step the environments in this many processes, instead of threads",
        Trait.FREE | Trait.LOCAL,
        ge=0,
        le=1024,
        only=WITH_SPACES,
    )
    vector_env: bool = flag(
        False, "use the environment's own vector implementation, if its id has one", Trait.SOFT, only=WITH_SPACES
    )
    atari: bool = flag(
        False,
        "apply the standard Atari preprocessing; on by default for a game's id",
        Trait.NETWORK | Trait.SOFT,
        only=WITH_SPACES,
    )
    episodes: int = flag(10, "episodes in an evaluation; with 0, no step is taken outside the budget", ge=0)
    max_episode_steps: int | None = flag(None, "truncate episodes at this length", gt=0, only=WITH_SPACES)
    info_keys: tuple[str, ...] = flag(
        (), "log the last value of these keys of `info` in each episode", only=WITH_SPACES
    )
    csv: str | None = flag(None, "when evaluating, write every step to this file", Trait.OUTPUT, only=WITH_SPACES)
    video: str | None = flag(
        None, "when evaluating, record the episodes in this .gif or .mp4 file", Trait.OUTPUT, only=WITH_SPACES
    )
    replace: bool = flag(
        False,
        "let --csv or --video replace a file that is not Moyo's own unchanged output",
        Trait.OUTPUT,
        only=WITH_SPACES,
    )
    record: str | None = flag(
        None, "when evaluating, store the episodes as this Minari data set", Trait.OUTPUT, only=WITH_SPACES
    )
    render: bool = flag(False, "when evaluating, show the episodes in a window", Trait.OUTPUT, only=WITH_SPACES)


@dataclass
class ControlOptions:
    """Learning in an environment."""

    gamma: float = flag(0.99, "the discount factor", Trait.SOFT, ge=0, le=1)
    T: float = flag(
        1.0, "the temperature of --sampling random; it scales the noise of continuous actions", gt=0, only=LIVE
    )
    normalize_obs: bool = flag(False, "normalize observations by their running mean and variance", only=WITH_SPACES)


@dataclass
class NetworkOptions:
    """The networks."""

    hidden_sizes: tuple[PositiveInt, ...] = flag(
        (64, 64), "the widths of the default networks' hidden layers", Trait.NETWORK, only=WITH_SPACES
    )
    activation: Literal["relu", "tanh"] = flag(
        "relu", "the activation function of the default networks", Trait.NETWORK, only=WITH_SPACES
    )
    actor_keys: tuple[str, ...] = flag(
        (), "the keys of a Dict observation that the policy sees; the critics see all", Trait.NETWORK, only=WITH_SPACES
    )
    critic_state: bool = flag(
        False, "with several agents, show the critics the environment's state() too", Trait.NETWORK, only=ONLINE
    )
    model_name: str | None = flag(None, "a module:function that builds your own models", Trait.NETWORK | Trait.CODE)
    encoder: str | None = flag(
        None, "a module:function that builds your own feature extractor", Trait.NETWORK | Trait.CODE
    )


@dataclass
class WorkerOptions:
    """Asynchronous learning."""

    asynchronous: bool = flag(False, "learn in asynchronous workers, which send gradients to a parameter server")
    num_workers: int | None = flag(None, "the number of worker threads; 2 by default", Trait.FREE, gt=0, le=1024)
    worker_timeout: float = flag(600.0, "seconds after which a silent worker ends the run", Trait.FREE, gt=0)


@dataclass
class RolloutOptions(ControlOptions):
    """Rollouts."""

    rollout_length: int = flag(128, "steps of each environment in a rollout", gt=0)


@dataclass
class EpisodeOptions(ControlOptions):
    """Whole episodes."""

    batchsize: int = flag(1000, "collect whole episodes until they hold this many steps", Trait.TUNING, gt=0)


@dataclass
class NoiseOptions:
    """Exploration noise."""

    action_noise: float = flag(
        0.1, "the standard deviation of the noise, for actions scaled to -1 and 1", ge=0, only=LIVE
    )


@dataclass
class NoiseShareOptions:
    """Noise on some of the actions."""

    explore_rate: float = flag(0.9, "the share of actions that get noise", gt=0, le=1)


@dataclass
class EpsilonOptions:
    """Epsilon-greedy exploration."""

    eps: float = flag(0.0, "the final share of random actions", ge=0, le=1, only=LIVE)
    eps_start: float | None = flag(
        None, "the initial share of random actions; without it, the share is constant", ge=0, le=1, only=LIVE
    )
    eps_fraction: float = flag(
        0.2, "the share of training over which --eps_start decays to --eps", ge=0, le=1, only=LIVE
    )
    eps_repeat: int = flag(1, "repeat each random action for up to this many steps", gt=0, only=LIVE)
    eps_if_sparse: bool = flag(
        False, "use --eps_start and --eps_repeat only after a warm-up that has found no reward", only=ONLINE
    )


# The flags of the replay buffer that do nothing without another.
REPLAY_NEEDS = {"priority_exponent": "prioritized", "importance_exponent": "prioritized", "her_share": "her"}
REPLAY_NEEDS |= {"prefill_share": "prefill"}


@dataclass
class ReplayOptions(EpsilonOptions, ControlOptions):
    """The replay buffer."""

    batchsize: int = flag(128, "the batch size", Trait.TUNING, gt=0)
    replay_capacity: int = flag(100_000, "the number of observations that the replay buffer holds", gt=0, only=LIVE)
    warmup: int = flag(
        1000, "environment steps before learning starts; without --init_from, their actions are random", ge=0, only=LIVE
    )
    opt_interval: int = flag(1, "environment steps between updates", gt=0, only=LIVE)
    updates_per_opt: int = flag(1, "gradient steps after each --opt_interval", Trait.TUNING, gt=0, only=LIVE)
    return_steps: int = flag(1, "n of the n-step return", gt=0)
    normalize_reward: bool = flag(False, "scale rewards by their running root mean square")
    normalize_interval: int = flag(
        0, "environment steps between updates of the normalization; 0 fixes it after the warm-up", ge=0, only=LIVE
    )
    prioritized: bool = flag(False, "use prioritized experience replay", only=LIVE)
    priority_exponent: float = flag(0.6, "alpha of prioritized replay; 0 would sample uniformly", ge=0, le=1, only=LIVE)
    importance_exponent: float = flag(
        0.4, "the initial beta of prioritized replay, which rises to 1", ge=0, le=1, only=LIVE
    )
    prefill: tuple[str, ...] = flag(
        (), "also replay these data sets: logs, as NAME or FOLDER/NAME, or Minari's", only=ONLINE
    )
    prefill_share: float = flag(0.5, "the share of a batch that comes from --prefill", gt=0, lt=1, only=ONLINE)
    her: bool = flag(False, "use hindsight experience replay, in a goal environment", only=LIVE)
    her_share: float = flag(0.8, "the share of a batch that --her relabels", ge=0, le=1, only=LIVE)

    @property
    def batches_per_update(self) -> int:
        """The batches of --batchsize that one update takes."""
        return 1

    @property
    def discount(self) -> float:
        return self.gamma
