"""Checks what a simulator returns, and copies it: simulators reuse their buffers."""

import math
import re
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from forward_models.envs.tensor_bridge import is_tensor, on_host
from forward_models.spaces import category_sizes, category_starts, is_composite, map_parts, space_tree

SHORT_VECTOR = 64  # numbers that Python checks sooner than NumPy does
LARGEST_REWARD = 1e15  # the squares of returns must stay finite
OLD_API = (
    "it does not follow Gymnasium's interface, in which reset(*, seed=None, options=None) returns (observation, info) "
    "and step returns (observation, reward, terminated, truncated, info). Shimmy converts environments of the old Gym"
)
_OLD_API = re.compile(r"unpack \(expected [25]\b|cannot unpack|argument '(seed|options)'|no attribute 'items'")


class Fault(Exception):
    """Something wrong in a step. Whoever catches it adds the environment and the step."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class Checks:
    def __init__(self, observation_space: Space, action_space: Space, info_keys: Sequence[str]) -> None:
        self._tree, self._info_keys = space_tree(observation_space), info_keys
        self._sizes, self._composite = category_sizes(action_space), is_composite(action_space)
        inside = self._tree.get("action_mask") if isinstance(self._tree, dict) else None
        self._observes_mask = bool(self._sizes) and getattr(inside, "shape", None) == (sum(self._sizes or ()),)
        self.masked: bool | None = None  # the first reset decides
        space = observation_space
        short = isinstance(space, spaces.Box) and len(space.shape) == 1 and space.shape[0] <= SHORT_VECTOR
        self._usual = (space.shape, space.dtype) if short else None

    def observation(self, obs: Any, batch: tuple[int, ...] = ()) -> Any:
        usual = type(obs) is np.ndarray and not batch and (obs.shape, obs.dtype) == self._usual
        if usual and math.isfinite(sum(obs.tolist())):
            return obs.copy()
        try:
            return map_parts(lambda space, part: _array(space, part, batch), self._tree, obs)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise Fault(f"the observation does not have the shape of its space ({error!r})") from None

    def reward(self, reward: Any) -> float:
        try:
            value = reward if isinstance(reward, float) else float(np.asarray(on_host(reward)).item())
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise Fault(f"the reward is {reward!r}, not a finite number")
        if abs(value) > LARGEST_REWARD:
            raise Fault(f"the reward is {value:g}, which is too large to learn from in float32")
        return value

    def info(self, info: Mapping[str, Any]) -> dict[str, float]:
        found: dict[str, float] = {}
        for key in self._info_keys:
            if isinstance(value := look_up(info, key), Mapping):
                raise Fault(f"info[{key!r}] is a dict: give --info_keys {' '.join(f'{key}.{part}' for part in value)}")
            try:
                found |= {} if value is None else {key: float(np.asarray(on_host(value)).item())}
            except (TypeError, ValueError):
                raise Fault(f"--info_keys must name numbers, but {key} is {value!r}") from None
        return found

    def mask_in(self, obs: Any) -> Any:
        """RLlib and PettingZoo put the mask into the observation."""
        return obs["action_mask"] if self._observes_mask else None

    def mask(self, given: Any, terminated: bool = False, truncated: bool = False) -> np.ndarray | None:
        """A flat mask of the legal actions, or None for an environment that gives none."""
        if self._composite and given is not None:
            raise Fault("action masks cannot be used with Dict or Tuple actions: use a MultiDiscrete")
        if self.masked is None:
            self.masked = given is not None and self._sizes is not None
        if self._sizes is None or (given is None and not self.masked):
            return None
        if not self.masked or (given is None and not (terminated or truncated)):
            raise Fault("an action mask must come with every reset and step, or with none")
        if terminated or given is None:  # nothing is chosen here, so an empty mask is no fault
            return np.ones(sum(self._sizes), bool)
        mask = np.hstack(given) != 0 if isinstance(given, tuple | list) and given else np.ravel(given) != 0
        if len(mask) != sum(self._sizes):
            raise Fault(f"the action mask has {len(mask)} entries, not {sum(self._sizes)}")
        if not np.logical_or.reduceat(mask, np.cumsum([0, *self._sizes[:-1]])).all():
            raise Fault("the action mask is empty: no action is legal")
        return mask


def look_up(info: Mapping[str, Any], key: str) -> Any:
    """`episode.r` is `info["episode"]["r"]`."""
    first, _, rest = key.partition(".")
    return look_up(info[first], rest) if key not in info and isinstance(info.get(first), Mapping) else info.get(key)


def from_old_api(error: Exception) -> bool:
    """Whether Gymnasium, or we, failed to call or unpack the `reset` or `step` of an environment for the old Gym."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    ours = str(frames[-1].f_globals.get("__name__")).startswith(("gymnasium.", "forward_models."))
    return ours and bool(_OLD_API.search(str(error)))


def _array(space: Space, part: Any, batch: tuple[int, ...]) -> np.ndarray:
    array, shape = np.asarray(on_host(part) if is_tensor(part) else part), (*batch, *(space.shape or ()))
    if array.shape != shape:
        raise Fault(f"the observation has shape {array.shape}, not {shape}")
    if array.dtype.kind not in "biu":
        array = array.astype(space.dtype if np.dtype(space.dtype).kind == "f" else float, copy=False)
        _require(np.isfinite(array), "the observation is not finite", batch)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        choices = space.n if isinstance(space, spaces.Discrete) else space.nvec
        _require(
            (array >= (start := np.int64(space.start))) & (array < start + np.int64(choices)),
            f"the observation is outside {space}",
            batch,
        )
    return array.astype(space.dtype)


def _require(good: np.ndarray, message: str, batch: tuple[int, ...]) -> None:
    if not good.all():
        raise Fault(message, int(np.argwhere(~good)[0, 0]) if batch else None)


def allows(space: Space, mask: np.ndarray, action: Any) -> bool:
    first = np.cumsum([0, *(category_sizes(space) or [])[:-1]])
    return bool(mask[first + np.ravel(action) - category_starts(space)].all())


def legal_mask(space: Space, actions: Any) -> np.ndarray:
    """The mask for what `get_actions` lists: the legal actions or, for a MultiDiscrete, those of each part."""
    parts = [actions] if isinstance(space, spaces.Discrete) else list(actions)
    sizes, masks = category_sizes(space) or [], []
    if len(parts) != len(sizes):
        raise Fault(f"get_actions must give a list for each of the {len(sizes)} parts of {space}")
    for part, size, start in zip(parts, sizes, category_starts(space), strict=True):
        legal = np.array(list(part))
        masks.append(np.isin(np.arange(size) + start, legal))
        if legal.dtype == bool or masks[-1].sum() != len(np.unique(legal)):
            raise Fault(f"get_actions must list actions of {space}, not {legal.tolist()}")
    return np.concatenate(masks)
