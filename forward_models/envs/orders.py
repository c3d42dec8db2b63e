"""What a callback tells an environment to do, and the notes from which a resumed run repeats it at the same step."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from forward_models.envs.normalizers import each_has, layers
from forward_models.protocol import ForwardModelError

Place = tuple[int, int]  # in an action log: the episode, and the actions so far


class Order(NamedTuple):
    number: int
    kind: Literal["set_attr", "call", "get_attr"]
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def _owner(env: Any, name: str) -> Any:
    """PettingZoo's wrappers pass reading on, but not writing, so the innermost comes first there."""
    model = getattr(env.unwrapped, "model", None)
    candidates = [*layers(env), *([getattr(model, "unwrapped", model), model] if model is not None else [])]
    for candidate in candidates:
        if hasattr(candidate, name):
            return candidate
    hint = ". If its single form has it, give --no-vector_env" if hasattr(env, "num_envs") else ""
    raise ForwardModelError(f"state.envs: neither {type(env.unwrapped).__name__} nor a wrapper has {name!r}{hint}")


def carry_out(env: Any, order: Order) -> Any:
    """With copies both ways, as it would be in another process."""
    owner, (arguments, keywords) = _owner(env, order.name), deepcopy((order.arguments, order.keywords))
    if order.kind == "set_attr":
        return setattr(owner, order.name, *arguments)
    found = getattr(owner, order.name)
    return deepcopy(found(*arguments, **keywords) if order.kind == "call" else found)


def carry_out_in_vector(env: Any, order: Order) -> list[Any]:
    """An answer for each environment within it, or else the one of the vector itself."""
    inner = env.unwrapped
    if not (isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and each_has(env, order.name)):
        return [carry_out(env, order)]
    if order.kind == "set_attr":
        inner.set_attr(order.name, [deepcopy(order.arguments[0]) for _ in range(env.num_envs)])
        return []
    return deepcopy(list(inner.call(order.name, *deepcopy(order.arguments), **deepcopy(order.keywords))))


class Follower:
    """Keeps an environment that is never stepped as the others are."""

    def __init__(self, env: Any) -> None:
        self._env, self._is_reset = env, False

    def __call__(self, order: Order) -> None:
        if order.kind == "call" and not self._is_reset:  # a method may count on that
            self._env.reset(seed=0)
            self._is_reset = True
        carry_out(self._env, order)


class Repetition:
    """Gives the orders again. `places` has those that came within the action log, and the others came before it."""

    def __init__(self, orders: Sequence[Order], places: Iterable[Any], obey: Callable[[Order], object]) -> None:
        self._places = {number: tuple(place) for number, place in places}
        self._left, self._obey = deque(orders), obey

    def up_to(self, place: Place | None) -> None:
        """None stands for the time before the log."""
        while self._left and self._places.get(self._left[0].number) in (None, place):
            self._obey(self._left.popleft())

    def finish(self) -> None:
        """Also when the environment has taken another course."""
        while self._left:
            self._obey(self._left.popleft())
