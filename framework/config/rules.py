"""The flags that several algorithms share. Those of a single one are in its own file."""

from dataclasses import dataclass
from typing import Literal

from framework.config.defaults import Data
from framework.config.experience import ReplayOptions, RolloutOptions
from framework.config.flags import Trait, flag

# The defaults of a replay buffer for an update rule of the user's, which may take each row for one raw step.
PLAIN_BATCHES = {"normalize_obs": False, "normalize_reward": False, "return_steps": 1}


@dataclass
class CriticOptions:
    """The critic's optimizer."""

    critic_alpha: float | None = flag(
        None, "the learning rate of the critics; --alpha by default", Trait.OPTIMIZER | Trait.RATE, ge=0
    )
    critic_warmup: int = flag(0, "train only the critics for this many samples, after any --warmup", ge=0)


@dataclass
class OffPolicyOptions(ReplayOptions):
    """Target networks (giving one of these flags replaces the default of both)."""

    tau: float | None = flag(None, "the coefficient of Polyak averaging", Trait.TARGET, gt=0, le=1)
    target_interval: int | None = flag(
        None, "update the target networks once in this many gradient steps", Trait.TARGET, gt=0
    )


@dataclass
class TwinOptions:
    """The twin critics."""

    critic: Literal["xqc", "plain"] = flag(
        "xqc", "the default critics: with batch norm and a distribution of returns, or plain MLPs", Trait.NETWORK
    )


@dataclass
class NearDataOptions:
    """Staying near the data."""

    bc_weight: float = flag(0.0, "the weight of the behaviour cloning loss, which is 1/alpha in TD3+BC", ge=0)
    bc_fade: int = flag(0, "the updates over which --bc_weight falls to nothing; with 0 it stays", ge=0)


@dataclass
class EntropyOptions:
    """Entropy."""

    entropy_weight: float = flag(0.0, "the coefficient of the entropy bonus")


@dataclass
class AdvantageOptions(CriticOptions, EntropyOptions, RolloutOptions):
    """The critic."""

    value_weight: float = flag(0.5, "the coefficient of the value loss", ge=0)
    gae_lambda: float = flag(0.95, "lambda of generalized advantage estimation; 1 gives n-step returns", ge=0, le=1)
    shared_model: bool = flag(
        False, "build one network for both policy and value", Trait.NETWORK, only=Data.ENVIRONMENT
    )
    initial_std: float = flag(
        1.0, "the standard deviation with which a Gaussian policy starts", gt=0, only=Data.ENVIRONMENT
    )
    recurrent: Literal["gru", "lstm"] | None = flag(
        None, "add a recurrent layer to the default networks", Trait.NETWORK, only=Data.ENVIRONMENT
    )
    normalize_reward: bool = flag(
        False, "divide rewards by the running standard deviation of the discounted return", only=Data.ENVIRONMENT
    )
