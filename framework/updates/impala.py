"""IMPALA (Espeholt et al. 2018): an actor-critic on the rollouts of older policies, corrected by V-trace."""

from typing import Any

from torch import Tensor, nn

from framework.acting.distributions import Gaussian
from framework.acting.policy import ActorPolicy, Extras
from framework.buffers.rollout import flatten_time
from framework.config.rules import ImpalaOptions
from framework.updates import on_policy
from framework.updates.losses import policy_gradient_loss
from framework.updates.returns import vtrace
from framework.updates.rule import Rule, Sample, captured


class BehaviourPolicy(ActorPolicy):
    """Notes the log-probability of each action, which the learner's newer weights could not give."""

    def choose(self, distribution: Any, sampling: str) -> tuple[Tensor, Extras]:
        action, _ = super().choose(distribution, sampling)
        return action, {"log_prob": distribution.log_prob(action)}


class Impala(Rule[ImpalaOptions]):
    options, stream, policy, continuous = ImpalaOptions, "actors", BehaviourPolicy, Gaussian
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
        log_prob, values = policy.log_prob(rows["a"]).view_as(r), values.view_as(r)
        log_rho = log_prob.detach() - sample["log_prob"]
        next_values = on_policy.next_values(self, flatten_time(sample["s_next"]), carry).view_as(r)
        targets, advantages = vtrace(
            *(r, sample["terminated"], sample["truncated"], values.detach(), next_values, log_rho),
            *(opt.gamma, opt.gae_lambda, opt.clip_rho, opt.clip_pg_rho),
        )
        policy_loss = policy_gradient_loss(log_prob, advantages)
        value_loss = nn.functional.mse_loss(values, targets)
        entropy = policy.entropy().mean()
        self.learner.update(
            policy_loss + opt.value_weight * value_loss - opt.entropy_weight * entropy, "policy", "value"
        )
        metrics = {"policy": policy_loss, "value": value_loss, "entropy": entropy}
        metrics["kl"] = (log_rho.expm1() - log_rho).mean()
        return metrics | ({"policy_lag": sample["lag"].float().mean()} if "lag" in sample else {})
