"""Logs the gradient norm of a run in an environment, and warns when its metrics show that it cannot learn."""

import math

from forward_models.spaces import category_sizes
from framework.callbacks.state import State

HUGE_KL = 1.0  # a healthy one is below 0.1
COLLAPSED_SHARE = 0.05  # of the entropy of uniform choices
COLLAPSED_DEVIATION = 0.02  # of actions from -1 to 1
EXPLAINED, EXPLAINING_EPOCHS, EXPLAINING_UPDATES = 0.05, 3, 10


class Health:
    def __init__(self) -> None:
        self._first_return: float | None = None

    def onUpdate(self, state: State) -> None:
        state.log("grad_norm", state.agent.optimizers.gradient_norm)
        if self._first_return is None:
            self._first_return = state.meters["train"].mean_of("return")

    def onEndEpoch(self, state: State) -> None:
        errs = state.errs
        if state.agent.optim:  # its metrics may mean anything
            return
        if errs.get("kl", 0) > HUGE_KL:
            remedy = "Lower --alpha, or give --target_kl 0.02." if "clipped" in errs else "Lower --alpha."
            state.warn("kl", f"A KL of {errs['kl']:.3g} means that each update replaces the policy. {remedy}")
        if self._has_collapsed(state) and not self._has_improved(state):
            state.warn(
                "entropy",
                f"The entropy has collapsed to {errs['entropy']:.2g} before the return has risen, so the policy no "
                "longer explores. Lower --alpha, or raise --entropy_weight.",
            )
        explained = [line["train"].get("explained_variance") for line in state.history]
        is_time = (len(explained) >= EXPLAINING_EPOCHS or state.progress >= 1) and state.step >= EXPLAINING_UPDATES
        if is_time and all(each is not None and each < EXPLAINED for each in explained):
            state.warn(
                "critic",
                f"The critic explains nothing of the returns (explained_variance {explained[-1]:.2g}). See that the "
                "observation shows what the reward depends on, and try --normalize_reward or another --critic_alpha.",
            )

    def _has_collapsed(self, state: State) -> bool:
        actor, entropy = state.agent.actor, state.errs.get("entropy")
        if entropy is None or state.agent.rule.stream == "replay" or actor.action_space is None:
            return False
        if sizes := category_sizes(actor.action_space):
            return entropy < COLLAPSED_SHARE * sum(map(math.log, sizes))
        return entropy < (actor.codec.width or 1) * math.log(COLLAPSED_DEVIATION * math.sqrt(2 * math.pi * math.e))

    def _has_improved(self, state: State) -> bool:
        """A policy that has learned its task may be as sure as it likes."""
        returns = [self._first_return, *(line["train"].get("return") for line in state.history)]
        known = [each for each in returns if each is not None]
        if state.opt.init_from or len(known) < 2:
            return True
        return known[-1] > min(known[:2]) + 0.05 * abs(min(known[:2]))
