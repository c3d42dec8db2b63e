"""Records in HDF5 files, with random access. docs/formats.md gives the layout."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from forward_models.protocol import ForwardModelError

FORMAT = "moyo-dataset"
VERSION = 1
CHUNK_BYTES = 16_384  # a chunk is checksummed and read whole, so it stays near the size of a record
BUFFER_BYTES = 4_000_000


def _encode(value: Any) -> tuple[str, np.ndarray]:
    if isinstance(value, str):
        return "text", np.frombuffer(value.encode(errors="surrogatepass"), np.uint8)
    array = np.asarray(value).copy()  # the caller may reuse its buffer before we flush
    return ("array", array) if array.ndim else ("scalar", array[None])


class DatasetWriter:
    """Streams records to NAME.h5, which appears or is replaced only once all of them are written."""

    def __init__(self, name: str, path: str | Path, attrs: Mapping[str, Any], compress: bool = False) -> None:
        self.target = Path(path) / f"{name}.h5"
        self.target.parent.mkdir(parents=True, exist_ok=True)
        self.count = 0
        self._partial = self.target.with_name(f".{self.target.name}.{os.getpid()}")
        self._file = h5py.File(self._partial, "w", libver=("v110", "v110"))
        self._file.attrs.update({**attrs, "format": FORMAT, "version": VERSION})
        self._filters = {"compression": "gzip", "compression_opts": 9, "shuffle": True} if compress else {}
        self._layout: dict[str, tuple[str, np.dtype, tuple[int, ...]]] = {}
        self._pending: dict[str, list[np.ndarray]] = defaultdict(list)
        self._pending_bytes = 0

    def append(self, record: Mapping[str, Any]) -> None:
        if self.count and record.keys() != self._layout.keys():
            raise ForwardModelError(f"record {self.count} has keys {list(record)}, not {list(self._layout)}")
        for key, value in record.items():
            kind, rows = _encode(value)
            where = f"record {self.count}, key {key!r}"
            if rows.dtype.kind not in "biuf" or "/" in key:
                raise ForwardModelError(f"{where}: store numbers, arrays of numbers or text, under a key without '/'")
            first_kind, dtype, shape = self._layout.setdefault(key, (kind, rows.dtype, rows.shape[1:]))
            stored = rows.astype(dtype, copy=False)
            exact = stored is rows or np.array_equal(stored, rows, equal_nan=True)
            if (kind, rows.shape[1:]) != (first_kind, shape) or not exact:
                raise ForwardModelError(
                    f"{where}: {kind} of {rows.dtype}, rows of shape {rows.shape[1:]}, does not fit the first "
                    f"record's {first_kind} of {dtype}, rows of shape {shape}"
                )
            self._pending[key].append(stored)
            self._pending_bytes += stored.nbytes
        self.count += 1
        if self._pending_bytes > BUFFER_BYTES:
            self._flush()

    def _flush(self) -> None:
        for key, values in self._pending.items():
            group = self._file.require_group(key)
            group.attrs["kind"] = self._layout[key][0]
            before = len(group.get("data", ()))
            self._extend(group, "data", np.concatenate(values))
            if group.attrs["kind"] != "scalar":
                self._extend(group, "ends", before + np.cumsum([len(value) for value in values]))
        self._pending.clear()
        self._pending_bytes = 0

    def _extend(self, group: h5py.Group, name: str, rows: np.ndarray) -> None:
        shape = rows.shape[1:]
        if name not in group:
            chunks = (max(1, CHUNK_BYTES // (rows.itemsize * int(np.prod(shape)))), *shape)
            if self._filters:  # a column compresses better alone
                chunks = (CHUNK_BYTES, *(1 for _ in shape))
            group.create_dataset(
                name, (0, *shape), rows.dtype, maxshape=(None, *shape), chunks=chunks, fletcher32=True, **self._filters
            )
        data = group[name]
        before = len(data)
        data.resize(before + len(rows), axis=0)
        data[before:] = rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        try:
            with self._file:
                if error is not None:
                    return
                self._flush()
                self._file.attrs["records"] = self.count
            self._partial.replace(self.target)
        finally:
            self._partial.unlink(missing_ok=True)


class _Column:
    def __init__(self, group: h5py.Group) -> None:
        self.group, self.data, self.kind = group, group["data"], group.attrs["kind"]

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], self.group["ends"][:]])

    def read(self, start: int, stop: int) -> list[Any]:
        if self.kind == "scalar":
            return list(self.data[start:stop])
        offsets = self.offsets[start : stop + 1]
        values = np.split(self.data[offsets[0] : offsets[-1]], offsets[1:-1] - offsets[0])
        return [value.tobytes().decode(errors="surrogatepass") for value in values] if self.kind == "text" else values


class _File:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            found = ", ".join(sorted(other.stem for other in path.parent.glob("*.h5"))) or "none"
            raise ForwardModelError(
                f"no data set {path} (in that folder: {found}). Check --datasource and --dataset_dir, or make it "
                "with `moyo index SOURCE... --datasource NAME`"
            )
        self.path = path
        try:
            self.h5 = h5py.File(path, "r")
            self.attrs = dict(self.h5.attrs)
            if self.attrs.get("format") != FORMAT:
                raise ForwardModelError(f"{path} is not a Moyo data set")
            if self.attrs["version"] > VERSION:
                raise ForwardModelError(f"{path} has format version {self.attrs['version']}: upgrade Moyo to read it")
            self.columns = {key: _Column(group) for key, group in self.h5.items()}
        except (OSError, KeyError, RuntimeError) as error:
            raise ForwardModelError(f"{path} is damaged or not HDF5: {error}") from error

    def read(self, key: str, start: int, stop: int) -> list[Any]:
        if key not in self.columns:
            raise ForwardModelError(f"the records of {self.path} have no {key!r}, only {list(self.columns)}")
        try:
            return self.columns[key].read(start, stop)
        except OSError as error:
            raise ForwardModelError(f"{self.path} is damaged: {error}") from error


class IndexedDataset:
    """The records of `path`/FIELD.h5 for each of `fields`, one file after another.

    A record is a dict of numbers, text, and arrays whose first dimension may vary.
    """

    def __init__(self, fields: Sequence[str], path: str | Path = "./dataset") -> None:
        names = [fields] if isinstance(fields, str) else fields
        if not names:
            raise ForwardModelError("fields is empty: name at least one data set")
        self._files = [_File(Path(path).expanduser() / f"{name}.h5") for name in names]
        self._starts = np.cumsum([0] + [file.attrs["records"] for file in self._files]).tolist()

    @staticmethod
    def write(name: str, records: Iterable[Mapping[str, Any]], path: str | Path = "./dataset") -> Path:
        """Store `records`, which share their keys, as `path`/`name`.h5."""
        with DatasetWriter(name, Path(path).expanduser(), {}) as writer:
            for record in records:
                writer.append(record)
        return writer.target

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for file in self._files for key in file.columns))

    def attribute(self, name: str) -> Any:
        """A value that describes all the records, such as the board size; None where there is none."""
        values = {file.attrs.get(name) for file in self._files}
        if len(values) > 1:
            raise ForwardModelError(f"{self} differ in {name}: {', '.join(map(str, values))}")
        return values.pop()

    def column(self, key: str, start: int, stop: int) -> list[Any]:
        """One key of the records from `start` to `stop`, in one read a file: h5py holds a global lock."""
        values = []
        for file, first, end in zip(self._files, self._starts, self._starts[1:], strict=False):
            if max(start, first) < min(stop, end):
                values += file.read(key, max(start, first) - first, min(stop, end) - first)
        return values

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = range(len(self))[index]
        return {key: self.column(key, row, row + 1)[0] for key in self.keys()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[row] for row in range(len(self)))

    def __str__(self) -> str:
        return ", ".join(str(file.path) for file in self._files)

    def close(self) -> None:
        for file in self._files:
            file.h5.close()
