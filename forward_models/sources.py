"""The files inside folders and archives. Nothing is unpacked to disk."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from forward_models.protocol import ForwardModelError

MAX_FILE_BYTES = 256 * 2**20
_DECOMPRESS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SHORT_FORMS = {".tgz": ".tar.gz", ".tbz": ".tar.bz2", ".tbz2": ".tar.bz2", ".txz": ".tar.xz"}
# zipfile raises RuntimeError for a password or a method that it lacks.
_READ_ERRORS = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def _hidden(path: PurePath) -> bool:
    return any(part.startswith(".") and part != ".." for part in path.parts)


def list_files(sources: Iterable[str | Path]) -> list[Path]:
    """The given files, and those under the given folders, in an order that does not depend on the file system."""
    files = []
    for source in map(Path, sources):
        if source.is_dir():
            files += sorted(p for p in source.rglob("*") if p.is_file() and not _hidden(p.relative_to(source)))
        elif source.is_file():
            files.append(source)
        else:
            raise ForwardModelError(f"no such file or folder: {source}")
    return files


def read_file(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of the file, or of each file in it if it is an archive."""
    try:
        with path.open("rb") as file:
            yield from _unpack(str(path), file)
    except _READ_ERRORS as error:
        raise ForwardModelError(f"cannot read {path}: {error}") from error


def _unpack(name: str, file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    suffix = PurePath(name).suffix.lower()
    stem = name[: len(name) - len(suffix)]
    if suffix in _SHORT_FORMS:
        yield from _unpack(stem + _SHORT_FORMS[suffix], file)
    elif suffix == ".tar" or (suffix in _DECOMPRESS and tarfile.is_tarfile(file)):
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            for member in tar:
                if member.isfile() and not _hidden(PurePath(member.name)) and (inner := tar.extractfile(member)):
                    yield from _unpack(f"{name}/{member.name}", inner)
            # tarfile stops quietly at a bad header; reading on makes the decompressor check its sum.
            while tar.fileobj.read(2**20):
                pass
    elif suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and not _hidden(PurePath(entry.filename)):
                    with archive.open(entry) as inner:
                        yield from _unpack(f"{name}/{entry.filename}", inner)
    elif suffix in _DECOMPRESS:
        file.seek(0)
        with _DECOMPRESS[suffix](file) as inner:
            yield from _unpack(stem, inner)
    else:
        data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ForwardModelError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB: split it, or leave it out")
        yield name, data
