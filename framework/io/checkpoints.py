"""Nested state in one safetensors file, so that loading runs no code. docs/formats.md gives the layout."""

import json
import math
import os
import pkgutil
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from framework.config.stored import upgrade
from framework.errors import UsageError, writing
from framework.io.files import partial_of
from framework.io.run_folder import checkpoint_file

FORMAT = "moyo-checkpoint"
VERSION = 2
HEADER = "header_crc32"
LARGE_BYTES = 16 * 2**20
# Modules that read the networks of other programs as checkpoints, with `recognizes(start)` and `load(path, names)`.
FOREIGN = ("framework.tasks.go.katago",)
_SEQUENCES: dict[str, type] = {"tuple": tuple, "set": set}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict, Counter)}
_BUILDERS: dict[str, Callable[[list[Any]], Any]] = {
    **_SEQUENCES,
    "dict": dict,
    "counter": lambda pairs: Counter(dict(pairs)),
    "defaultdict": lambda parts: defaultdict(_FACTORIES[parts[0]], parts[1]),
    "numpy": lambda parts: np.dtype(parts[0]).type(parts[1]),
    "deque": lambda parts: deque(*parts),
}


def pack(value: Any, path: str, tensors: dict[str, torch.Tensor]) -> Any:
    """JSON for `value`, in which each object has one key that names a type. Its arrays go into `tensors`."""
    if isinstance(value, np.generic):
        plain = pack(value.item(), path, tensors)
        return {"numpy": [value.dtype.name, plain]} if value.dtype.kind in "biuf" else plain
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        while path in tensors:
            path += "'"
        if isinstance(value, np.ndarray):
            # Not copied, since a replay buffer may fill the machine, unless it is saved twice.
            view = torch.from_numpy(np.require(value, requirements=["C", "W"]))
            tensors[path] = view.clone() if any(view.data_ptr() == t.data_ptr() for t in tensors.values()) else view
            return {"array": path}
        # A copy, since safetensors refuses tied and channels-last tensors.
        tensors[path] = (
            value.detach().to_dense().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()
        )
        return {"tensor": path}
    if isinstance(value, Mapping):
        items = [[pack(key, path, tensors), pack(item, f"{path}/{key}", tensors)] for key, item in value.items()]
        if isinstance(value, defaultdict):
            factory: Any = value.default_factory
            if factory not in _FACTORIES.values():
                raise UsageError(f"cannot save the defaultdict at {path}: only those of {', '.join(_FACTORIES)}")
            return {"defaultdict": [factory.__name__, items]}
        return {"counter" if isinstance(value, Counter) else "dict": items}
    if isinstance(value, list | tuple | set | deque) and not hasattr(value, "_fields"):  # a namedtuple needs its class
        members = [pack(item, f"{path}/{number}", tensors) for number, item in enumerate(value)]
        if isinstance(value, deque):
            return {"deque": [members, value.maxlen]}
        return next(({name: members} for name, kind in _SEQUENCES.items() if isinstance(value, kind)), members)
    raise UsageError(f"cannot save a {type(value).__name__} at {path}: use numbers, text, arrays, lists and dicts")


def unpack(value: Any, tensor_at: Callable[[str], torch.Tensor]) -> Any:
    if isinstance(value, list):
        return [unpack(item, tensor_at) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("tensor", "array"):
        tensor = tensor_at(content)
        # Off the memory map, since the file will be replaced; but a replay buffer may not fit twice.
        tensor = tensor if kind == "array" and tensor.nbytes > LARGE_BYTES else tensor.clone()
        return tensor if kind == "tensor" else tensor.numpy()
    if kind == "float":
        return float(content)
    return _BUILDERS[kind](unpack(content, tensor_at))


def raw_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A view of a contiguous tensor. With a dimension of 1, its strides may still be any."""
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def _checksum(tensor: torch.Tensor) -> int:
    return zlib.crc32(raw_bytes(tensor).numpy().data)


def _header_checksum(metadata: Mapping[str, str], layout: Mapping[str, tuple[torch.dtype, torch.Size]]) -> str:
    texts = sorted((name, text) for name, text in metadata.items() if name not in ("crc32", HEADER))
    arrays = sorted((name, str(dtype), list(shape)) for name, (dtype, shape) in layout.items())
    return str(zlib.crc32(json.dumps([texts, arrays]).encode()))


def save(path: Path, parts: Mapping[str, Any]) -> None:
    """Write `parts`. A crash leaves the old file or the new one, whole, even if several ranks write it."""
    tensors: dict[str, torch.Tensor] = {}
    metadata = {name: json.dumps(pack(part, name, tensors)) for name, part in parts.items()}
    metadata |= {"format": FORMAT, "version": str(VERSION)}
    # In two places, so that damage to one name cannot make it pass for a file that never had it.
    header = _header_checksum(metadata, {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()})
    checksums = {name: _checksum(tensor) for name, tensor in tensors.items()}
    metadata |= {"crc32": json.dumps({**checksums, HEADER: header}), HEADER: header}
    # A folder, since safetensors makes a temporary file of its own, which a killed run would leave for ever.
    remedy = "any earlier file is whole, and a run can --resume"
    with partial_of(path) as workshop, writing(path, remedy, safetensors.SafetensorError):
        workshop.mkdir(parents=True)
        partial = workshop / "file"
        safetensors.torch.save_file(tensors, partial, metadata)
        partial.chmod(workshop.stat().st_mode & 0o666)  # as the umask says; safetensors makes it private
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)


def _foreign_reader(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(512)
    if start[5:9] == b"\0\0\0{":  # safetensors begins with the length of its JSON, in eight bytes
        return None
    return next((module for module in map(pkgutil.resolve_name, FOREIGN) if module.recognizes(start)), None)


def is_foreign(path: Path) -> bool:
    return os.access(path, os.R_OK) and _foreign_reader(path) is not None


def load(path: str | Path, *names: str, optional: Iterable[str] = ()) -> dict[str, Any]:
    """The named parts of a checkpoint. A run folder stands for its best one."""
    path = checkpoint_file(path)
    if not path.is_file():
        raise UsageError(f"no checkpoint at {path}")
    try:
        if reader := _foreign_reader(path):
            parts = reader.load(path, names)
            return {name: parts[name] for name in names}
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise UsageError(f"{path} is a safetensors file, but damaged or not a Moyo checkpoint")
            if int(metadata["version"]) > VERSION:
                raise UsageError(f"{path} has format version {metadata['version']}: upgrade Moyo to read it")
            checksums = json.loads(metadata["crc32"])

            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}  # mapped, not yet read
            if HEADER in metadata or HEADER in checksums:  # the first release wrote none
                header = _header_checksum(metadata, {name: (each.dtype, each.shape) for name, each in tensors.items()})
                if not header == metadata.get(HEADER) == checksums.get(HEADER):
                    raise ValueError("its header fails its checksum")
            for name, tensor in tensors.items():
                # A replay buffer is too large to read for the sake of another part.
                if (tensor.nbytes <= LARGE_BYTES or name.startswith(names)) and _checksum(tensor) != checksums[name]:
                    raise ValueError(f"{name} fails its checksum")
            wanted = [*names, *(name for name in optional if name in metadata)]
            parts = {name: unpack(json.loads(metadata[name]), tensors.__getitem__) for name in wanted}
            if "options" in parts:
                parts["options"] = upgrade(parts["options"], metadata)
            return parts
    except UsageError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, OSError, RuntimeError) as error:
        raise UsageError(f"{path} is damaged, or not a checkpoint of the kind needed: {error}") from error


def score_of(path: str | Path) -> tuple[str, float, bool | None]:
    """A best checkpoint's metric, its value, and whether more is better, which older ones do not say."""
    saved = load(path, "score", optional=["selection"])
    ((name, value),) = saved["score"].items()
    return name, value, saved.get("selection", {}).get("maximize")
