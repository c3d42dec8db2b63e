"""n-step advantage actor-critic (Mnih et al. 2016)."""

from torch import Tensor, nn

from framework.acting.distributions import Gaussian
from framework.buffers.rollout import flatten_time
from framework.config.rules import AdvantageOptions
from framework.updates import on_policy
from framework.updates.losses import policy_gradient_loss
from framework.updates.rule import Rule, Sample, captured


class ActorCritic(Rule[AdvantageOptions]):
    options, stream, continuous = AdvantageOptions, "rollouts", Gaussian
    takes_memory = True

    models = staticmethod(on_policy.policy_and_value)

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy", "value")

    @on_policy.in_eval_mode
    def update(self, sample: Sample) -> dict[str, Tensor]:
        return self._gradient_step(sample, on_policy.scaled_rewards(self, sample))

    @captured
    def _gradient_step(self, sample: Sample, r: Tensor) -> dict[str, Tensor]:
        opt, rows = self.opt, on_policy.rows_of(self, sample)
        policy, values, carry = on_policy.policy_and_values(self, rows, len(r))
        next_values = on_policy.next_values(self, flatten_time(sample["s_next"]), carry)
        advantages = on_policy.advantages(self, sample, r, values.detach(), next_values)
        policy_loss = policy_gradient_loss(policy.log_prob(rows["a"]), advantages)
        value_loss = nn.functional.mse_loss(values, values.detach() + advantages)
        entropy = policy.entropy().mean()
        self.learner.update(
            policy_loss + opt.value_weight * value_loss - opt.entropy_weight * entropy, "policy", "value"
        )
        return {"policy": policy_loss, "value": value_loss, "entropy": entropy}
