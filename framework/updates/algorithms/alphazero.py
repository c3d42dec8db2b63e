"""AlphaZero (Silver et al. 2018): the policy learns the search's choice, and the value learns how the game went."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from framework.config.defaults import Data, Fact
from framework.config.flags import Trait, flag
from framework.config.games import GameOptions, SearchedPlayOptions
from framework.config.options import Options, view
from framework.config.spaces_to_search import span
from framework.errors import UsageError
from framework.updates.deferred import distributions, nn, torch
from framework.updates.rule import Rule, Sample, captured

if TYPE_CHECKING:
    from torch import Tensor

    from bundles.control import Networks


@dataclass
class AlphaZeroOptions(SearchedPlayOptions):
    """AlphaZero."""

    value_weight: float = flag(1.0, "the weight of the value's squared error in the loss", Trait.TUNING, ge=0)


class AlphaZero(Rule[AlphaZeroOptions]):
    """A sample has the observation `s`, the legal actions `mask`, and the targets `policy` and `value`.

    If several players each have a return of their own, `other_values` has the targets for those who do not move.
    A game may add targets, such as Go's `ownership`, which train the outputs that have a criterion of that name.
    """

    name = "alphazero"
    data = Data.GAME
    options = AlphaZeroOptions
    defaults = {
        "total_steps": 500_000,
        "epoch_size": 100_000,
        "num_forward_models": 256,
        "optimizer": "muon",
        "alpha": 4e-3,
        "weight_decay": 0.02,
        "schedule": "linear",
    }
    # Such a value is built up from the end of a long game, step by step, so old targets hold it back.
    cases = {
        Fact.COOPERATIVE: {
            "num_forward_models": 64,
            "replay_capacity": 30_000,
            "replay_ratio": 4.0,
            "td_lambda": 0.95,
            "episodes": 20,
        }
    }
    search_space = {"alpha": span(5e-4, 2e-2), "replay_ratio": [1.0, 2.0, 4.0], "td_lambda": [0.5, 0.8, 1.0]}
    stream = "self_play"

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
        values = [name for name in ("value", "other_values") if name in sample]
        outputs, target = self.bundle(sample["s"], "policy", *values, *crits), sample["policy"]
        log_policy = (
            self.actor.next_logits(outputs["policy"]).masked_fill(~sample["mask"], distributions.ILLEGAL).log_softmax(1)
        )
        policy_loss = -(target * log_policy).sum(1).mean()
        value_loss = nn.functional.mse_loss(outputs["value"], sample["value"])
        if "other_values" in sample:
            value_loss = (value_loss + nn.functional.mse_loss(outputs["other_values"], sample["other_values"])) / 2
        further = {name: crit(outputs[name], sample[name]) for name, crit in crits.items()}
        loss = sum(further.values(), policy_loss + self.opt.value_weight * value_loss)
        self.update_actor(loss, lambda: sample, "policy", *values, *crits)
        with torch.no_grad():
            entropy = -(log_policy.exp() * log_policy).sum(1).mean()
            for name, crit in crits.items():
                further |= crit.metrics(outputs[name], sample[name]) if hasattr(crit, "metrics") else {}
        return {"policy": policy_loss, "value": value_loss, "entropy": entropy, **further}
