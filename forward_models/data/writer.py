"""Writes the HDF5 files of an IndexedDataset. docs/formats.md gives the layout."""

import os
import secrets
import shutil
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import psutil

from forward_models.data import pairs
from forward_models.protocol import ForwardModelError

FORMAT = "moyo-dataset"
VERSION = 3
CHUNK_BYTES = 16_384  # a chunk is checksummed and read whole, so it stays near the size of a record
BUFFER_BYTES, BUFFER_RECORDS = 4_000_000, 4096


def _encode(value: Any) -> tuple[str, np.ndarray]:
    if isinstance(value, str):
        return "text", np.frombuffer(value.encode(errors="surrogatepass"), np.uint8)
    array = np.asarray(value).copy()  # the caller may reuse its buffer before we flush
    return ("array", array) if array.ndim else ("scalar", array[None])


class DatasetWriter:
    """Streams records to NAME.h5, which appears or is replaced only once all of them are written.

    With `extend`, they follow the records that it has.
    """

    def __init__(
        self, name: str, path: str | Path, attrs: Mapping[str, Any], compress: bool = False, extend: bool = False
    ) -> None:
        self.target = Path(path) / f"{name}.h5"
        self.target.parent.mkdir(parents=True, exist_ok=True)
        self._partial = self.target.with_name(f".{self.target.name}.{secrets.token_hex(4)}.{os.getpid()}")
        self._attrs, self._extend_old = attrs, extend
        self._filters = {"compression": "gzip", "compression_opts": 9, "shuffle": True} if compress else {}
        self._pending: dict[str, list[np.ndarray]] = defaultdict(list)
        self._pending_bytes = 0

    def __enter__(self) -> Self:
        for stale in self.target.parent.iterdir():  # what killed writers left
            stem, _, pid = stale.name.rpartition(".")
            if stem.startswith(f".{self.target.name}") and pid.isdigit() and not psutil.pid_exists(int(pid)):
                stale.unlink(missing_ok=True)
        try:
            if self._extend_old:
                shutil.copyfile(self.target, self._partial)
            # With a cache, chunks would meet a full disk in a destructor, where the error is only printed.
            mode = "r+" if self._extend_old else "w"
            self._file = h5py.File(self._partial, mode, libver=("v110", "v110"), rdcc_nbytes=0)
        except BaseException:
            self._partial.unlink(missing_ok=True)
            raise
        self._file.attrs.update({**self._attrs, "format": FORMAT, "version": VERSION})
        self.count = self._inherited = int(self._file.attrs.get("records", 0))
        self._layout: dict[str, tuple[str, np.dtype, tuple[int, ...]]] = {
            key: (group.attrs["kind"], group["data"].dtype, group["data"].shape[1:])
            for key, group in self._file.items()
        }
        return self

    def describe(self, attrs: Mapping[str, Any]) -> None:
        """Attributes that only the records could tell."""
        self._file.attrs.update(attrs)

    def fill_in(self, defaults: Mapping[str, Any]) -> None:
        """Give the records that the file already had the keys that they lack."""
        for key in [key for key in defaults if self.count and key not in self._layout]:
            kind, rows = _encode(defaults[key])
            self._layout[key], self._pending[key] = (kind, rows.dtype, rows.shape[1:]), [rows] * self.count
        self._flush()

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
        if self._pending_bytes > BUFFER_BYTES or self.count % BUFFER_RECORDS == 0:
            self._flush()

    def extend(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """Many records at once, by key. It is far quicker than `append`, and trusts each key's values to be alike."""
        if self.count and columns.keys() != self._layout.keys():
            raise ForwardModelError(f"{self.target} has records with keys {list(self._layout)}, not {list(columns)}")
        self._flush()
        for key, values in columns.items():
            kind, first = _encode(values[0])
            dtype = self._layout.setdefault(key, (kind, first.dtype, first.shape[1:]))[1]
            if kind == "text":
                values = [value.encode(errors="surrogatepass") for value in values]
                data = np.frombuffer(b"".join(values), np.uint8)
            else:
                data = np.array(values, dtype) if kind == "scalar" else np.concatenate(values, dtype=dtype)
            self._write(key, data, values)
        self.count += len(values)

    def _flush(self) -> None:
        for key, values in self._pending.items():
            self._write(key, np.concatenate(values), values)
        self._pending.clear()
        self._pending_bytes = 0

    def _write(self, key: str, data: np.ndarray, values: Sequence[Any]) -> None:
        group, kind = self._file.require_group(key), self._layout[key][0]
        if "kind" not in group.attrs:
            group.attrs["kind"] = kind
        before = self._extend(group, "data", data)
        if kind != "scalar":
            self._extend(group, "ends", before + np.cumsum([len(value) for value in values], dtype=np.int64))

    def _extend(self, group: h5py.Group, name: str, rows: np.ndarray) -> int:
        """Returns the rows that it had."""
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
        data.attrs["crc32"] = zlib.crc32(rows.tobytes(), int(data.attrs.get("crc32", 0)))
        return before

    def finish(self) -> None:
        """Do all that can fail, so that leaving the block only renames the file."""
        if self._file:
            self._flush()
            self._file.attrs["records"] = self.count
            self._file.close()
            with self._partial.open("rb+") as file:
                os.fsync(file.fileno())

    @property
    def _has_changed(self) -> bool:
        """If not, the old file stays, and runs on it can still resume."""
        return self.count > self._inherited or not self._extend_old

    def finish_with_test(self, test: Self) -> None:
        """For a training file: both take their places, or neither does."""
        self.finish()
        test.finish()
        if self._has_changed and test._has_changed:
            pairs.replace_both(self._partial, test._partial, test.target)

    def __exit__(self, error: type | None, *_: object) -> None:
        try:
            if error is None:
                self.finish()
                if self._has_changed and self._partial.exists():
                    self._partial.replace(self.target)
        finally:
            with suppress(OSError, RuntimeError):  # on a full disk it fails again, and would hide the first error
                self._file.close()
            self._partial.unlink(missing_ok=True)
