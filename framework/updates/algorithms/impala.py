"""IMPALA (Espeholt et al. 2018): an actor-critic on the rollouts of older policies, corrected by V-trace."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from framework.config.defaults import Data
from framework.config.flags import Trait, flag
from framework.config.rules import AdvantageOptions
from framework.updates.algorithms.actor_critic import ActorCritic
from framework.updates.deferred import losses, on_policy, returns
from framework.updates.rule import Sample, captured

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class ImpalaOptions(AdvantageOptions):
    """IMPALA."""

    batchsize: int = flag(256, "the actors' rollouts are joined until they hold this many steps", Trait.TUNING, gt=0)
    clip_rho: float = flag(1.0, "the bound on V-trace's importance weights in the value target", gt=0)
    clip_pg_rho: float = flag(1.0, "the bound on the importance weights in the policy gradient", gt=0)


class Impala(ActorCritic):
    name = "impala"
    other_names = ()
    data = Data.ENVIRONMENT
    options = ImpalaOptions
    defaults = {**ActorCritic.defaults, "asynchronous": True}
    stream = "actors"
    policy = "policy:BehaviourPolicy"
    opt: ImpalaOptions

    @captured
    def _gradient_step(self, sample: Sample, r: Tensor) -> dict[str, Tensor]:
        opt, rows = self.opt, on_policy.rows_of(self, sample)
        policy, values, carry = on_policy.policy_and_values(self, rows, len(r))
        log_prob, values = policy.log_prob(rows["a"]).view_as(r), values.view_as(r)
        log_rho = log_prob.detach() - sample["log_prob"]
        next_values = on_policy.next_values(self, on_policy.next_rows(sample), carry).view_as(r)
        targets, advantages = returns.vtrace(
            *(r, sample["terminated"], sample["truncated"], values.detach(), next_values, log_rho),
            *(opt.gamma, opt.gae_lambda, opt.clip_rho, opt.clip_pg_rho),
        )
        policy_loss = losses.policy_gradient_loss(log_prob, advantages)
        metrics = self._descend(sample, policy, policy_loss, values, targets)
        metrics["kl"] = (log_rho.expm1() - log_rho).mean()
        return metrics | ({"policy_lag": sample["lag"].float().mean()} if "lag" in sample else {})
