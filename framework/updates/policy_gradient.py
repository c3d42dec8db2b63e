"""REINFORCE (Williams 1992) on whole episodes, with reward-to-go."""

from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.distributions import Gaussian
from framework.config.options import Options
from framework.config.rules import ReinforceOptions
from framework.updates.losses import policy_gradient_loss
from framework.updates.on_policy import check_on_policy, in_eval_mode, rows_of
from framework.updates.returns import discounted_sums, standardize
from framework.updates.rule import Rule, Sample


class PolicyGradient(Rule[ReinforceOptions]):
    options, stream, continuous = ReinforceOptions, "episodes", Gaussian

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        return {"policy": networks.stochastic_policy()}

    def check(self) -> None:
        check_on_policy(self, "policy")

    @in_eval_mode
    def update(self, sample: Sample) -> dict[str, Tensor]:
        self.learner.compiler.explain("the update", "each batch of whole episodes has a length of its own")
        opt, rows = self.opt, rows_of(self, sample)
        ended = sample["terminated"].bool() | sample["truncated"].bool()
        returns = discounted_sums(sample["r"].float(), ended, opt.gamma).flatten()
        policy = self.actor.distribution(self.bundle.output("policy", rows["s"]), rows["mask"])
        loss = policy_gradient_loss(
            policy.log_prob(rows["a"]), standardize(returns) if opt.normalize_returns else returns
        )
        entropy = policy.entropy().mean()
        self.learner.update(loss - opt.entropy_weight * entropy, "policy")
        return {"policy": loss, "entropy": entropy}
