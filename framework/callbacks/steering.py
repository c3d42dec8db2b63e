"""`state.envs`, through which a callback reaches the training environments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

from forward_models.envs.orders import Order
from framework.errors import UsageError
from framework.io import checkpoints


class TrainingEnvs:
    """The training environments of this rank, in whichever threads or processes they run.

    A run keeps what was set and called, and repeats it when it resumes. So the arguments must be numbers, text or
    arrays, which may be in lists and dicts.
    """

    def __init__(self, deliver: Callable[[Order], list[Any]]) -> None:
        self._deliver = deliver
        self.orders: list[Order] = []
        self.followers: list[Callable[[Order], object]] = []  # copies that are never stepped
        self._first_answers: dict[str, list[Any]] = {}
        self._is_starting = self._has_started = False

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of each environment, or of its wrapper that has one of this name."""
        self.give(Order(0, "set_attr", name, (value,), {}))

    def call(self, name: str, /, *arguments: Any, **keywords: Any) -> list[Any]:
        """Call a method of each environment, or of its wrapper that has one of this name. Return their answers."""
        return self.give(Order(0, "call", name, arguments, keywords))

    def get_attr(self, name: str) -> list[Any]:
        """Return that attribute of each environment."""
        return self._deliver(Order(0, "get_attr", name, (), {}))

    def give(self, order: Order) -> list[Any]:
        if self._is_starting and self._has_started:  # onStart has had its effect on a resumed run already
            return self._first_answers.get(order.name, [])
        checkpoints.pack([order.arguments, order.keywords], f"state.envs.{order.kind}({order.name!r})", {})
        order = deepcopy(order._replace(number=self.given))
        answers = self._deliver(order)
        self.orders.append(order)
        for follow in self.followers:
            follow(order)
        if self._is_starting:
            with suppress(UsageError):
                checkpoints.pack(answers, order.name, {})
                self._first_answers[order.name] = deepcopy(answers)
        return answers

    @property
    def given(self) -> int:
        return self.orders[-1].number + 1 if self.orders else 0

    @contextmanager
    def starting(self) -> Iterator[None]:
        self._is_starting = True
        try:
            yield
        finally:
            self._is_starting = False

    def forget_overruled(self, before: int) -> None:
        """Of the orders with a lower number, those that set what a later one of them has set again."""
        kept, overruled = [], set[str]()
        for order in reversed(self.orders):
            if order.kind == "call":  # which may have read it
                overruled.clear()
            elif order.number < before:
                if order.name in overruled:
                    continue
                overruled.add(order.name)
            kept.append(order)
        self.orders = kept[::-1]

    def state_dict(self) -> dict[str, Any]:
        return {"orders": list(map(list, self.orders)), "first_answers": self._first_answers}

    def load_state_dict(self, saved: dict[str, Any] | None) -> None:
        """The caller repeats the orders in its environments."""
        if saved is None:
            return
        self.orders = [Order(*order) for order in saved["orders"]]
        self._first_answers, self._has_started = saved["first_answers"], True
        for follow in self.followers:
            for order in self.orders:
                follow(order)
