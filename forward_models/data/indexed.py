"""Records in HDF5 files, with random access. docs/formats.md gives the layout."""

import bisect
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from forward_models.data import pairs
from forward_models.data.writer import FORMAT, VERSION, DatasetWriter
from forward_models.protocol import ForwardModelError


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """h5py has no error of its own for a damaged file, and raises any of these."""
    try:
        yield
    except ForwardModelError:
        raise
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise ForwardModelError(f"{path} is damaged or not HDF5: {error}") from error


class _Column:
    def __init__(self, group: h5py.Group) -> None:
        self.group, self.data, self.kind = group, group["data"], group.attrs["kind"]
        if self.kind not in ("scalar", "array", "text"):  # HDF5 keeps no checksum of such text
            raise ValueError(f"{group.name} is of no known kind")
        self.sums = [(name, array.shape, int(array.attrs.get("crc32", 0))) for name, array in group.items()]

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], self.group["ends"][:]])

    def read(self, start: int, stop: int) -> list[Any]:
        if self.kind == "scalar":
            return list(self.data[start:stop])
        offsets = self.offsets[start : stop + 1]
        data, spans = self.data[offsets[0] : offsets[-1]], itertools.pairwise((offsets - offsets[0]).tolist())
        if self.kind == "array":
            return [data[first:end] for first, end in spans]
        text = data.tobytes()
        return [text[first:end].decode(errors="surrogatepass") for first, end in spans]


class _File:
    def __init__(self, path: Path) -> None:
        pairs.catch_up(path)
        if not path.is_file():
            found = ", ".join(sorted(other.stem for other in path.parent.glob("*.h5"))) or "none"
            raise ForwardModelError(
                f"no data set {path} (in that folder: {found}). Check --datasource and --dataset_dir, or make it "
                "with `moyo index SOURCE... --datasource NAME`"
            )
        self.path = path
        with _reading(path):
            self.h5 = h5py.File(path, "r")
            self.attrs = dict(self.h5.attrs)
            if self.attrs.get("format") != FORMAT:
                raise ForwardModelError(f"{path} is damaged, or not a Moyo data set")
            if self.attrs["version"] > VERSION:
                raise ForwardModelError(f"{path} has format version {self.attrs['version']}: upgrade Moyo to read it")
            self.count = int(self.attrs["records"])
            self.columns = {key: _Column(group) for key, group in self.h5.items()}

    def read(self, key: str, start: int, stop: int, default: Any) -> list[Any]:
        if key not in self.columns:
            if default is not None:
                return [default] * (stop - start)
            raise ForwardModelError(f"the records of {self.path} have no {key!r}, only {list(self.columns)}")
        with _reading(self.path):
            return self.columns[key].read(start, stop)


class IndexedDataset:
    """A data set of records in HDF5 files, which supports `len`, indexing and iteration.

    `fields` lists the names of the files in the folder `path`, without `.h5`. Their records are concatenated in that
    order. A record is a dict of numbers, text, and arrays whose first dimension may vary.
    """

    def __init__(self, fields: Sequence[str], path: str | Path = "./dataset") -> None:
        names = [fields] if isinstance(fields, str) else fields
        if not names:
            raise ForwardModelError("fields is empty: name at least one data set")
        self._files = [_File(Path(path).expanduser() / f"{name}.h5") for name in names]
        self._starts = np.cumsum([0] + [file.count for file in self._files]).tolist()

    @staticmethod
    def write(name: str, records: Iterable[Mapping[str, Any]], path: str | Path = "./dataset") -> Path:
        """Write `records` to the file `name`.h5 in the folder `path`, and return the file's path.

        All records must have the same keys, and the first one sets the dtypes. An existing file is replaced.
        """
        with DatasetWriter(name, Path(path).expanduser(), {}) as writer:
            for record in records:
                writer.append(record)
        return writer.target

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for file in self._files for key in file.columns))

    def files(self) -> list[tuple[Path, slice]]:
        """Each, with the numbers of its records."""
        return [
            (file.path, slice(*rows)) for file, rows in zip(self._files, itertools.pairwise(self._starts), strict=True)
        ]

    def attributes(self) -> list[dict[str, Any]]:
        return [file.attrs for file in self._files]

    def attribute(self, name: str) -> Any:
        """A value that describes all the records, such as the board size; None where there is none."""
        values = {file.attrs.get(name) for file in self._files}
        if len(values) > 1:
            raise ForwardModelError(f"{self} differ in {name}: {', '.join(map(str, values))}")
        return values.pop()

    @cached_property
    def digest(self) -> str:
        """Differs for other records, or another order. It comes from sums taken in writing, so it costs no reading."""
        sums = [(key, *each) for file in self._files for key, column in file.columns.items() for each in column.sums]
        return hashlib.blake2b(json.dumps(sums).encode(), digest_size=8).hexdigest()

    def column(self, key: str, start: int, stop: int, default: Any = None) -> list[Any]:
        """Return a list with the values of `key` in the records from `start` up to, but not including, `stop`.

        This is faster than indexing each record, because it reads each file once. If a file lacks the key, its records
        get `default`, or an error is raised if that is None.
        """
        values = []
        for file, first, end in zip(self._files, self._starts, self._starts[1:], strict=False):
            if max(start, first) < min(stop, end):
                values += file.read(key, max(start, first) - first, min(stop, end) - first, default)
        return values

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = range(len(self))[index]
        file = self._files[bisect.bisect_right(self._starts, row) - 1]  # files of two versions differ in their keys
        return {key: self.column(key, row, row + 1)[0] for key in file.columns}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[row] for row in range(len(self)))

    def __str__(self) -> str:
        return ", ".join(str(file.path) for file in self._files)

    def close(self) -> None:
        for file in self._files:
            file.h5.close()
