"""Plain recorded forward models, pooled into a batched one."""

import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import optree

from forward_models.data.records import stack
from forward_models.protocol import ForwardModel, ForwardModelError
from forward_models.seeds import derive_seed

ENDINGS = ("terminated", "truncated")


class _Slot:
    """One model. Its steps depend on each other, so threads take numbered turns at it."""

    def __init__(self, number: int, model: ForwardModel) -> None:
        self.number, self.model = number, model
        self.turns_given = self.turns_done = self.steps = self.episodes = 0
        self.seed: int | None = None
        self.over = True

    def step_at(self, seed: int, index: int) -> dict[str, Any]:
        if seed != self.seed or index < self.steps:
            self.seed, self.steps, self.episodes, self.over = seed, 0, 0, True
        while self.steps < index:  # a resumed run walks back to its place
            self._step(seed)
        return self._step(seed)

    def _step(self, seed: int) -> dict[str, Any]:
        if self.over:
            self.model.reset(derive_seed(seed, self.number, self.episodes))
            self.episodes += 1
        s = deepcopy(self.model.get_curr_state_rep())  # models often change their state in place
        step = self.model.forward(None)
        if not isinstance(step, Mapping):
            raise ForwardModelError(f"{type(self.model).__name__}.forward must return a dict, not {step!r}")
        self.steps += 1
        self.over = any(step.get(key) for key in ENDINGS)
        return {"s": s, **dict.fromkeys(ENDINGS, False), **deepcopy(dict(step))}


class _Plan(NamedTuple):
    seed: int
    rows: range
    turns: list[tuple[_Slot, int]]


class PlainPool:
    """Row j is step j // n of model j % n, however many threads read."""

    def __init__(self, models: Sequence[ForwardModel]) -> None:
        self._slots = [_Slot(number, model) for number, model in enumerate(models)]
        self._turn_ended = threading.Condition()
        self._cancelled = False

    def plan(self, seed: int, start: int, count: int) -> _Plan:
        rows = range(start, start + count)
        turns = []
        for row in rows[: len(self._slots)]:
            slot = self._slots[row % len(self._slots)]
            turns.append((slot, slot.turns_given))
            slot.turns_given += 1
        return _Plan(seed, rows, turns)

    def read(self, plan: _Plan) -> dict[str, Any]:
        width = len(self._slots)
        steps = {}
        for offset, (slot, turn) in enumerate(plan.turns):
            self._wait(slot, turn)
            for row in plan.rows[offset::width]:
                steps[row] = slot.step_at(plan.seed, row // width)
            with self._turn_ended:
                slot.turns_done += 1
                self._turn_ended.notify_all()
        return _collate([steps[row] for row in plan.rows])

    def _wait(self, slot: _Slot, turn: int) -> None:
        with self._turn_ended:
            self._turn_ended.wait_for(lambda: self._cancelled or slot.turns_done == turn)
        if self._cancelled:
            raise ForwardModelError("the run has ended")

    def cancel(self) -> None:
        """Release the threads that wait behind a batch that failed."""
        with self._turn_ended:
            self._cancelled = True
            self._turn_ended.notify_all()

    def close(self) -> None:
        for slot in self._slots:
            if hasattr(slot.model, "close"):
                slot.model.close()


def _collate(steps: list[dict[str, Any]]) -> dict[str, Any]:
    if len(keys := {tuple(sorted(step)) for step in steps}) > 1:
        raise ForwardModelError(f"forward must return the same keys at every step, but gave {sorted(keys)}")

    def batch(key: str) -> Any:
        values = [step[key] for step in steps]
        return optree.tree_map(lambda *leaves: stack(key, list(leaves)), *values, is_leaf=lambda x: isinstance(x, list))

    return {key: batch(key) for key in steps[0]}
