"""AlphaZero (Silver et al. 2018): the policy learns the search's choice, and the value learns how the game went."""

import torch
from torch import Tensor, nn

from bundles.control import Networks
from framework.acting.distributions import ILLEGAL
from framework.config.games import AlphaZeroOptions, GameOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.updates.rule import Rule, Sample, captured


class AlphaZero(Rule[AlphaZeroOptions]):
    """A sample has the observation `s`, the legal actions `mask`, and the targets `policy` and `value`.

    A game may add targets, such as Go's `ownership`, which train the outputs that have a criterion of that name.
    """

    options, stream = AlphaZeroOptions, "self_play"

    @staticmethod
    def models(networks: Networks, opt: Options) -> dict[str, nn.Module]:
        """The heads for an --encoder."""
        return {"policy,value": networks.stochastic_policy(with_value=True)}

    def check(self) -> None:
        self.require("policy", "value")
        if view(self.actor.opt, GameOptions).simulations < 2:
            raise UsageError("--optim alphazero needs at least 2 --simulations, to compare one move with another")

    @captured
    def update(self, sample: Sample) -> dict[str, Tensor]:
        crits = {name: crit for name, crit in self.bundle.crits.items() if name in sample.keys() - {"policy", "value"}}
        outputs, target = self.bundle(sample["s"], "policy", "value", *crits), sample["policy"]
        log_policy = self.actor.next_logits(outputs["policy"]).masked_fill(~sample["mask"], ILLEGAL).log_softmax(1)
        policy_loss = -(target * log_policy).sum(1).mean()
        value_loss = nn.functional.mse_loss(outputs["value"], sample["value"])
        further = {name: crit(outputs[name], sample[name]) for name, crit in crits.items()}
        loss = sum(further.values(), policy_loss + self.opt.value_weight * value_loss)
        self.learner.update(loss, "policy", "value", *crits)
        with torch.no_grad():
            entropy = -(log_policy.exp() * log_policy).sum(1).mean()
            for name, crit in crits.items():
                further |= crit.metrics(outputs[name], sample[name]) if hasattr(crit, "metrics") else {}
        return {"policy": policy_loss, "value": value_loss, "entropy": entropy, **further}
