"""The default `tune_lr`, decay over the budget, and the critics' head start."""

import math
from collections.abc import Mapping
from typing import Any

from framework.agent import Agent
from framework.callbacks.best_checkpoint import BestCheckpointer
from framework.callbacks.state import State
from framework.comm.ranks import say
from framework.config.experience import ReplayOptions
from framework.config.flags import Trait
from framework.config.options import names_with
from framework.errors import UsageError
from framework.learning.optimizers import first_rates, is_critic

FLOOR = 1e-3  # a rate that reached zero could not be scaled back up when a resumed run gets a larger budget
DECAYS = {"linear": lambda spent: 1 - spent, "cosine": lambda spent: (1 + math.cos(math.pi * spent)) / 2}
NOTABLE_RISE = 1.5
# DarkForest's plateau rule.
FIRST_EPOCH, PATIENCE, RATIO = 10, 20, 1.2


class Schedule:
    def __init__(self) -> None:
        self.factor = 1.0
        self.epochs_without_best = 0

    @staticmethod
    def undo(agent: Agent) -> None:
        """Undo the decay of the agent's previous run, for the rates that nobody has set since."""
        rates = agent.optimizers.rates
        rates.update({key: agent.optimizers.undecayed.get((key, rate), rate) for key, rate in rates.items()})
        agent.optimizers.undecayed = {}

    def resume(self, state: State, saved_options: Mapping[str, Any]) -> None:
        """Take on a new --alpha, and say what that or a new budget does to the rates."""
        agent, opt, before = state.agent, state.opt, state.agent.get_lr()
        names = names_with(opt, Trait.RATE)
        old, new = (first_rates(before, *map(values.get, names)) for values in (saved_options, vars(opt)))  # type: ignore[arg-type]
        for key in before:
            if new[key] != old[key] and key not in agent.optimizers.schedulers:
                agent.set_lr(new[key] * self.factor, key)
        rise = max(DECAYS[opt.schedule](state.progress), FLOOR) / self.factor if opt.schedule in DECAYS else 1
        if new != old or rise > NOTABLE_RISE:
            changes = ", ".join(
                f"{key} from {rate:.2g} to {agent.get_lr(key) * rise:.2g}" for key, rate in before.items()
            )
            advice = " To choose another, give --alpha with the budget." if new == old else ""
            say(
                f"With the new budget and its {opt.schedule} schedule, the learning rate changes for {changes}.{advice}"
            )

    def onUpdate(self, state: State) -> None:
        if state.opt.schedule in DECAYS:
            # A ratio, so that a rate set by a callback holds and decays from there.
            factor = max(DECAYS[state.opt.schedule](state.progress), FLOOR)
            optimizers = state.agent.optimizers
            for key, rate in (rates := optimizers.rates).items():
                if key not in optimizers.schedulers:
                    rates[key] = rate * factor / self.factor
            self.factor = factor
            optimizers.undecayed = {
                (key, rate): rate / factor for key, rate in rates.items() if key not in optimizers.schedulers
            }

    def tune_lr(self, state: State) -> None:
        if state.opt.schedule == "plateau" and state.epoch >= FIRST_EPOCH:
            self.epochs_without_best = 0 if state.model_saved else self.epochs_without_best + 1
            if self.epochs_without_best > PATIENCE:
                state.agent.reduce_lr(RATIO)
                self.epochs_without_best = 0

    def state_dict(self) -> dict[str, Any]:
        return {"factor": self.factor, "epochs_without_best": self.epochs_without_best}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.factor, self.epochs_without_best = saved["factor"], saved["epochs_without_best"]


def check_plateau(agent: Agent, best: BestCheckpointer) -> None:
    for own in agent.optimizers.own:
        if (
            own.plateau
            and best.is_directed
            and best.name
            and own.plateau.mode != (mode := "max" if best.sign > 0 else "min")
        ):
            raise UsageError(f"ReduceLROnPlateau follows --loss {best.name}: give it mode={mode!r}, or another --loss")


def step_on_plateau(agent: Agent, best: BestCheckpointer, state: State) -> None:
    """The user's ReduceLROnPlateau, after a test pass."""
    check_plateau(agent, best)
    for own in agent.optimizers.own:
        if own.plateau and best.name:
            own.plateau.step(best.judged(state)[best.name])


class CriticWarmup:
    """Holds all but the critics still, so that fresh ones cannot mislead a pretrained policy."""

    def __init__(self, agent: Agent) -> None:
        self._others = {key for key in agent.bundle.trainable if not is_critic(key)}
        if self._others == set(agent.bundle.trainable):
            raise UsageError("--critic_warmup needs a value model of its own, but this one is shared with the policy")

    def onUpdate(self, state: State) -> None:
        held = state.agent.optimizers.held
        opt = state.agent.rule.opt
        if state.samples < (opt.warmup if isinstance(opt, ReplayOptions) else 0) + opt.critic_warmup:
            held.update(self._others)
        else:
            held.clear()

    onStart = onUpdate
