"""numba's cache with checksums. numba loads whatever it finds, and damaged machine code crashes the process.

It also notices a change only in a kernel's own file, though the code of what that calls is compiled into it.
"""

import hashlib
import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from numba import config, njit

DIGEST_BYTES = 32
SHARED = Path(__file__).parent / "games"  # the one folder that kernels draw on from outside

try:
    from numba.core.caching import IndexDataCacheFile
except ImportError:  # it is no part of numba's public interface
    IndexDataCacheFile = object  # type: ignore[assignment,misc]


@cache
def _digest_of(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("[!.]*.py")))).digest()


def _sources_of(function: Callable[..., Any]) -> bytes:
    """A digest of its subpackage, such as `forward_models.go`, and of what all share."""
    depth = max(function.__module__.count(".") - 2, 0)
    return _digest_of(Path(inspect.getfile(function)).parents[depth]) + _digest_of(SHARED)


class _CheckedFiles(IndexDataCacheFile):
    """Each file ends with a digest of itself and its sources, which pickle never reads. A misfit counts as missing."""

    sources: bytes

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self.sources + content).digest()

    def _is_current(self, path: str) -> bool:
        try:
            content = Path(path).read_bytes()
        except OSError:
            return False
        return self._digest(content[:-DIGEST_BYTES]) == content[-DIGEST_BYTES:]

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(content.getvalue() + self._digest(content.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if self._is_current(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        if not self._is_current(self._data_path(name)):
            raise FileNotFoundError(name)
        return super()._load_data(name)


@contextmanager
def _in_users_cache() -> Iterator[None]:
    """Beside the source, the files would outlast `pip uninstall`, and their folder would hide a later installation."""
    chosen = vars(config)["CACHE_DIR"]
    vars(config)["CACHE_DIR"] = chosen or str(platformdirs.user_cache_path("moyo") / "kernels")
    try:
        yield
    finally:
        vars(config)["CACHE_DIR"] = chosen


def cached_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            with _in_users_cache():
                made = njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # no folder can be written, as in some containers
            return njit(nogil=True, **options)(function)
        files: Any = getattr(getattr(made, "_cache", None), "_cache_file", None)
        if type(files) is IndexDataCacheFile:
            files.__class__ = _CheckedFiles
            vars(files)["sources"] = _sources_of(function)
        return made

    return decorate
