"""n-step advantage actor-critic: the synchronous form of Mnih et al. (2016)."""

from torch import Tensor, nn

from framework.sampling.heads import Gaussian
from framework.sampling.rollouts import Rollouts
from framework.sampling.settings import RolloutOptions
from framework.updates import on_policy
from framework.updates.losses import policy_gradient_loss
from framework.updates.rule import CriticOptions, Rule, Sample


class ActorCritic(Rule):
    settings = (RolloutOptions, on_policy.AdvantageOptions, on_policy.EntropyOptions, CriticOptions)
    train_stream, head = Rollouts, Gaussian
    defaults = {
        "total_steps": 300_000,
        "epoch_size": 15_000,
        "num_forward_models": 16,
        "rollout_length": 16,
        "gae_lambda": 1.0,
        "activation": "tanh",
        "alpha": 2e-3,
        "schedule": "linear",
        "max_grad_norm": 0.5,
        "normalize_obs": True,
        "normalize_reward": True,
    }

    models = staticmethod(on_policy.policy_and_value)

    def check(self) -> None:
        on_policy.check_on_policy(self, "policy", "value")

    def update(self, sample: Sample) -> dict[str, Tensor]:
        opt, rows = self.opt, on_policy.rows_of(self, sample)
        policy, values = on_policy.policy_and_values(self, rows)
        advantages = on_policy.advantages(self, sample, values.detach())
        policy_loss = policy_gradient_loss(policy.log_prob(rows["a"]), advantages)
        value_loss = nn.functional.mse_loss(values, values.detach() + advantages)
        entropy = policy.entropy().mean()
        self.agent.update(policy_loss + opt.value_weight * value_loss - opt.entropy_weight * entropy, "policy", "value")
        return {"policy": policy_loss, "value": value_loss, "entropy": entropy}
