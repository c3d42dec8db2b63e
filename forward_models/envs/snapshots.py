"""The state of a vector environment that holds nothing but numbers, arrays and random generators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from forward_models.envs.tensor_bridge import is_tensor, is_torch

MAX_BYTES = 64 * 2**20  # more is data that it reads, and would weigh on every save


def _is_numbers(value: Any) -> bool:
    array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    return array or is_tensor(value) or isinstance(value, int | float | None)


def _is_setting(value: Any) -> bool:
    ours = isinstance(value, str | Space | EnvSpec | AutoresetMode)
    return ours or is_torch(value, "device") or is_torch(value, "dtype")


def _memory(array: Any) -> int:
    """The same for an array and its views."""
    if is_tensor(array):
        return array.untyped_storage().data_ptr()
    return _memory(array.base) if isinstance(array.base, np.ndarray) or is_tensor(array.base) else array.ctypes.data


def take(env: VectorEnv) -> dict[str, Any] | None:
    """None if it has a wrapper, an attribute of any other kind, or two that share their memory."""
    if env is not env.unwrapped:
        return None
    found: dict[str, Any] = {}
    for name, value in vars(env).items():
        if isinstance(value, np.random.Generator):
            found[name] = {"numpy": value.bit_generator.state}
        elif is_torch(value, "Generator"):
            found[name] = {"torch": value.get_state()}
        elif _is_numbers(value):
            found[name] = value
        elif not (name == "metadata" or _is_setting(value)):
            return None
    owners = [_memory(value) for value in found.values() if isinstance(value, np.ndarray) or is_tensor(value)]
    if len(set(owners)) < len(owners):  # a view would come back as a copy
        return None
    return found if sum(getattr(value, "nbytes", 0) for value in found.values()) <= MAX_BYTES else None


def put_back(env: VectorEnv, saved: Mapping[str, Any], device: Any) -> None:
    """After a reset, which has made its generators and has shown its `device`."""
    for name, value in saved.items():
        now = getattr(env, name, None)
        if not isinstance(value, Mapping):
            setattr(env, name, value.to(getattr(now, "device", device)) if is_tensor(value) else value)
        elif "numpy" in value:
            getattr(env, name).bit_generator.state = value["numpy"]
        else:
            getattr(env, name).set_state(value["torch"])
