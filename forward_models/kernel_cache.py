"""numba's cache with checksums. numba loads whatever it finds, and damaged machine code crashes the process."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numba import njit

DIGEST_BYTES = 32

try:
    from numba.core.caching import IndexDataCacheFile
except ImportError:  # it is no part of numba's public interface
    IndexDataCacheFile = object  # type: ignore[assignment,misc]


def _is_whole(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-DIGEST_BYTES]).digest() == content[-DIGEST_BYTES:]


class _CheckedFiles(IndexDataCacheFile):
    """Each file ends with its digest, which pickle never reads. One that does not match counts as missing."""

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        if not _is_whole(self._data_path(name)):
            raise FileNotFoundError(name)
        return super()._load_data(name)


def cached_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        made = njit(nogil=True, cache=True, **options)(function)
        files: Any = getattr(getattr(made, "_cache", None), "_cache_file", None)
        if type(files) is IndexDataCacheFile:
            files.__class__ = _CheckedFiles
        return made

    return decorate
