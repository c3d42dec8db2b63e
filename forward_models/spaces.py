"""Gymnasium spaces: conforming observations to them, and saving them as plain data."""

import math
from typing import Any

import numpy as np
import optree
from gymnasium import Space, spaces

from forward_models.protocol import ForwardModelError

ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def space_tree(space: Space) -> Any:
    """Nested dicts and tuples of array spaces, shaped like an observation."""
    if isinstance(space, spaces.Dict):
        return {key: space_tree(part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(space_tree, space.spaces))
    if not isinstance(space, ARRAYS):
        raise ForwardModelError(
            f"cannot use the space {space}: wrap it into Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple"
        )
    return space


def map_parts(function: Any, tree: Any, value: Any) -> Any:
    """`function(space, part)` for each array of `value`, in the plain dicts and tuples of a `space_tree`."""
    if isinstance(tree, dict):
        return {key: map_parts(function, part, value[key]) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_parts(function, part, item) for part, item in zip(tree, value, strict=True))
    return function(tree, value)


def describe(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [(key, describe(part)) for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [describe(part) for part in space.spaces]}
    if isinstance(space, spaces.Box):
        return {"kind": "Box", "low": space.low, "high": space.high}
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": np.dtype(space.dtype).name}
    if isinstance(space, spaces.MultiDiscrete):
        return {"kind": "MultiDiscrete", "n": space.nvec, "start": space.start}
    return {"kind": "MultiBinary", "shape": space.shape}


def rebuild(saved: dict[str, Any], with_dtypes: bool = True) -> Space:
    match saved["kind"]:
        case "Dict":
            return spaces.Dict([(key, rebuild(part, with_dtypes)) for key, part in saved["parts"]])
        case "Tuple":
            return spaces.Tuple(rebuild(part, with_dtypes) for part in saved["parts"])
        case "Box":
            return spaces.Box(saved["low"], saved["high"], dtype=saved["low"].dtype)
        case "Discrete":
            # Gymnasium 1.1 has no such argument.
            dtype = {"dtype": saved["dtype"]} if with_dtypes and saved.get("dtype", "int64") != "int64" else {}
            return spaces.Discrete(saved["n"], start=saved["start"], **dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(saved["n"], start=saved["start"], dtype=saved["n"].dtype)
    return spaces.MultiBinary(saved["shape"])


def same_space(ours: Space, theirs: Space) -> bool:
    """Equality that takes MultiBinary(3) and MultiBinary([3]) for one space, and a Discrete in any dtype."""
    return rebuild(describe(ours), with_dtypes=False) == rebuild(describe(theirs), with_dtypes=False)


def category_sizes(space: Space) -> list[int] | None:
    """The number of choices in each part of a discrete space; None for any other."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    return np.ravel(space.nvec).tolist() if isinstance(space, spaces.MultiDiscrete) else None


def category_starts(space: Space) -> list[int]:
    """The first choice of each part. These are Python's integers, which cannot overflow as the space's dtype can."""
    return np.broadcast_to(getattr(space, "start", 0), space.shape or ()).ravel().tolist()


def is_wide_integer(space: Space) -> bool:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iu" and space.dtype != np.uint8


def is_composite(space: Space) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def split_action(space: Space, flat: np.ndarray) -> Any:
    """Dict and Tuple actions travel as vectors of floats: their parts end to end, with a Dict's keys sorted."""
    parts, structure = optree.tree_flatten(space_tree(space))
    pieces = np.split(flat, np.cumsum([math.prod(part.shape) for part in parts[:-1]], dtype=int), axis=-1)

    def conform(part: Any, piece: np.ndarray) -> Any:
        piece = piece.reshape((*flat.shape[:-1], *part.shape)).astype(part.dtype)
        return piece.clip(part.low, part.high) if isinstance(part, spaces.Box) else piece if piece.ndim else int(piece)

    return structure.unflatten(map(conform, parts, pieces))
