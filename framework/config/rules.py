"""The flags of the update rules. They are apart from the rules, so that `--help` need not import torch."""

from dataclasses import dataclass
from typing import Literal

from framework.config.experience import EpisodeOptions, NoiseOptions, RecordOptions, ReplayOptions, RolloutOptions
from framework.config.flags import Trait, flag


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
class QOptions(OffPolicyOptions):
    """The default Q network (`moyo train` turns both on for a new network without a recipe, except on Atari)."""

    dueling: bool = flag(False, "use the dueling architecture", Trait.NETWORK | Trait.YIELDS)
    layer_norm: bool = flag(False, "add layer normalization to each hidden layer", Trait.NETWORK | Trait.YIELDS)


@dataclass
class DeterministicOptions(CriticOptions, NoiseOptions, OffPolicyOptions):
    """The flags that DDPG, TD3 and CACLA share."""


@dataclass
class TD3Options(DeterministicOptions):
    """TD3."""

    policy_delay: int = flag(2, "critic updates for each update of the actor and the target networks", gt=0)
    target_noise: float = flag(0.2, "the standard deviation of the noise in target policy smoothing", ge=0)
    target_noise_clip: float = flag(0.5, "the bound on that noise", ge=0)
    bc_weight: float = flag(0.0, "the weight of the behaviour cloning loss, which is 1/alpha in TD3+BC", ge=0)


@dataclass
class SACOptions(CriticOptions, OffPolicyOptions):
    """SAC."""

    temperature: float | None = flag(None, "a fixed entropy coefficient; by default it is tuned automatically", ge=0)
    initial_temperature: float = flag(1.0, "the entropy coefficient from which tuning starts", Trait.YIELDS, gt=0)
    target_entropy: float | None = flag(
        None, "the entropy that tuning aims at; by default, minus the number of action dimensions"
    )


@dataclass
class CaclaOptions(DeterministicOptions):
    """CACLA."""

    num_critics: int = flag(2, "the number of state-value networks", gt=0, le=1024)
    explore_rate: float = flag(0.9, "the share of actions that get noise", gt=0, le=1)
    reward_mode: Literal["discounted", "average"] = flag(
        "discounted", "average uses no discount, and subtracts the average reward"
    )
    avg_reward_step: float = flag(0.01, "the step size of the average reward's estimate", ge=0, le=1)

    @property
    def critics(self) -> list[str]:
        return [f"value{number + 1}" for number in range(self.num_critics)]

    @property
    def batches_per_update(self) -> int:
        return self.num_critics

    @property
    def discount(self) -> float:
        return 1.0 if self.reward_mode == "average" else self.gamma


@dataclass
class EntropyOptions:
    """Entropy."""

    entropy_weight: float = flag(0.0, "the coefficient of the entropy bonus")


@dataclass
class ReinforceOptions(EntropyOptions, EpisodeOptions):
    """REINFORCE."""

    normalize_returns: bool = flag(True, "standardize a batch's returns, which serves as a baseline")


@dataclass
class AdvantageOptions(CriticOptions, EntropyOptions, RolloutOptions):
    """The critic."""

    value_weight: float = flag(0.5, "the coefficient of the value loss", ge=0)
    gae_lambda: float = flag(0.95, "lambda of generalized advantage estimation; 1 gives n-step returns", ge=0, le=1)
    shared_model: bool = flag(False, "build one network for both policy and value", Trait.NETWORK)
    initial_std: float = flag(1.0, "the standard deviation with which a Gaussian policy starts", Trait.YIELDS, gt=0)
    recurrent: Literal["gru", "lstm"] | None = flag(
        None, "add a recurrent layer to the default networks", Trait.NETWORK | Trait.YIELDS
    )
    normalize_reward: bool = flag(False, "divide rewards by the running standard deviation of the discounted return")


@dataclass
class PPOOptions(AdvantageOptions):
    """PPO (without a recipe, continuous actions and several agents get other defaults, which the manual lists)."""

    batchsize: int = flag(256, "the minibatch size, in steps", gt=0)
    ppo_epochs: int = flag(10, "the number of passes over each rollout", gt=0)
    clip: float = flag(0.2, "the clip range of the probability ratio", gt=0)
    normalize_advantages: bool = flag(True, "standardize the advantages in each minibatch")
    sequence_length: int = flag(
        32, "the steps of backpropagation through time in a recurrent model", Trait.YIELDS, gt=0
    )


@dataclass
class ImpalaOptions(AdvantageOptions):
    """IMPALA."""

    batchsize: int = flag(256, "the actors' rollouts are joined until they hold this many steps", gt=0)
    clip_rho: float = flag(1.0, "the bound on V-trace's importance weights in the value target", gt=0)
    clip_pg_rho: float = flag(1.0, "the bound on the importance weights in the policy gradient", gt=0)


@dataclass
class CloningOptions(RecordOptions):
    """Behaviour cloning."""

    clone_for: Literal["td3", "sac", "ppo"] = flag(
        "td3", "with continuous actions, the algorithm that will fine-tune the cloned policy"
    )
