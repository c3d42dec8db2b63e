"""n-step advantage actor-critic (Mnih et al. 2016)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from framework.config.defaults import Data
from framework.config.options import Options
from framework.config.rules import AdvantageOptions
from framework.config.spaces_to_search import ON_POLICY
from framework.updates.deferred import losses, nn, on_policy, returns
from framework.updates.rule import Rule, Sample, StreamName, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


class ActorCritic(Rule[AdvantageOptions]):
    name = "actor_critic"
    other_names: ClassVar[tuple[str, ...]] = ("a2c",)
    data = Data.ENVIRONMENT | Data.POLICY_PLAY
    options = AdvantageOptions
    defaults = {
        "sampling": "random",
        "total_steps": 300_000,
        "epoch_size": 15_000,
        "num_forward_models": 16,
        "rollout_length": 16,
        "activation": "tanh",
        "alpha": 2e-3,
        "schedule": "linear",
        "max_grad_norm": 0.5,
        "gae_lambda": 1.0,
        "normalize_obs": True,
        "normalize_reward": True,
    }
    search_space = ON_POLICY | {"gae_lambda": [0.9, 0.95, 1.0], "rollout_length": [8, 16, 32, 64]}
    stream: ClassVar[StreamName] = "rollouts"
    continuous = "Gaussian"
    takes_memory = True

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return on_policy.policy_and_value(networks, opt)

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy", "value")

    def update(self, sample: Sample) -> dict[str, Tensor]:
        with on_policy.as_it_acted(self):
            return self._gradient_step(sample, on_policy.scaled_rewards(self, sample))

    @captured
    def _gradient_step(self, sample: Sample, r: Tensor) -> dict[str, Tensor]:
        rows = on_policy.rows_of(self, sample)
        policy, values, carry = on_policy.policy_and_values(self, rows, len(r))
        next_values = on_policy.next_values(self, on_policy.next_rows(sample), carry)
        advantages = on_policy.advantages(self, sample, r, values.detach(), next_values)
        policy_loss = losses.policy_gradient_loss(policy.log_prob(rows["a"]), advantages)
        return self._descend(sample, policy, policy_loss, values, values.detach() + advantages)

    def _descend(
        self, sample: Sample, policy: Any, policy_loss: Tensor, values: Tensor, targets: Tensor
    ) -> dict[str, Tensor]:
        value_loss, entropy = nn.functional.mse_loss(values, targets), policy.entropy().mean()
        loss = policy_loss + self.opt.value_weight * value_loss - self.opt.entropy_weight * entropy

        def batch() -> Sample:
            found = {"value": values.detach(), "advantage": targets - values.detach(), "return": targets}
            estimates = {name: part.flatten() for name, part in found.items()}
            return on_policy.steps_of(self, sample) | estimates | {"distribution": policy}

        self.update_actor(loss, batch, "policy", "value")
        explained = returns.explained_variance(values.detach(), targets)
        return {"policy": policy_loss, "value": value_loss, "entropy": entropy, "explained_variance": explained}


class A3C(ActorCritic):
    """The same update, in asynchronous workers."""

    name = "a3c"
    data = Data.ENVIRONMENT
    defaults = {**ActorCritic.defaults, "asynchronous": True}
