"""The files inside folders and archives. Nothing is unpacked to disk."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from forward_models.protocol import ForwardModelError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_FILE_BYTES = 256 * 2**20
MAX_ARCHIVE_DEPTH = 8
MAX_PADDING = 2**17  # bytes of zeros after a tar; more is a download that did not finish
DAMAGED, TOO_LARGE = "damaged or unreadable file", f"file over {MAX_FILE_BYTES >> 20} MiB"
_DECOMPRESS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DECOMPRESS[".zst"] = partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31})  # for zstd --long
_SHORT_FORMS = {".tgz": ".tar.gz", ".tbz": ".tar.bz2", ".tbz2": ".tar.bz2", ".txz": ".tar.xz", ".tzst": ".tar.zst"}
# zipfile raises RuntimeError for a password or a method that it lacks, and ValueError for a bad name or offset.
READ_ERRORS = (
    *(OSError, EOFError, RuntimeError, ValueError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
)


class Entry(NamedTuple):
    """A file's content, or the `problem` that kept it from being read."""

    name: str
    data: bytes = b""
    problem: str | None = None
    detail: str = ""
    partition: str | None = None  # if its source has already decided
    continues: bool = False  # whether it is a later piece of its file
    source: str = ""  # its name, as records keep it


Pieces = Callable[[str, IO[bytes], int], Iterator[Entry]]  # of a file that is no archive, from its name and its size


def _hidden(path: PurePath) -> bool:
    return any(part.startswith(".") and part != ".." for part in path.parts)


def list_files(sources: Iterable[str | Path]) -> Iterator[Path]:
    """The given files, and those under the given folders, in an order that does not depend on the file system."""
    for source in (Path(source).expanduser() for source in sources):
        if source.is_dir():
            yield from _walk(source, frozenset())
        elif source.is_file():
            yield source
        else:
            raise ForwardModelError(f"no such file or folder: {source}")


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back up
        return
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        yield folder  # reading it reports the cause
        return
    for path in map(folder.joinpath, names):
        if os.path.isdir(path):
            yield from _walk(path, above | {real})
        elif os.path.isfile(path) or not os.path.exists(path):  # a pipe would block; a broken link is reported
            yield path


def whole(name: str, file: IO[bytes], size: int) -> Iterator[Entry]:
    if size > MAX_FILE_BYTES or len(data := file.read((size or MAX_FILE_BYTES) + 1)) > MAX_FILE_BYTES:
        yield Entry(name, problem=TOO_LARGE)
    else:
        yield Entry(name, data)


def read_file(path: Path, pieces: Pieces = whole) -> Iterator[Entry]:
    """The file, or each file in it if it is an archive."""
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    return _unpack(str(path), partial(path.open, "rb"), size, 0, pieces)


def _unpack(name: str, opener: Callable[[], Any], size: int, depth: int, pieces: Pieces) -> Iterator[Entry]:
    """`size` is 0 where only reading can tell."""
    if depth > MAX_ARCHIVE_DEPTH:
        yield Entry(name, problem="archives nested too deeply")
        return
    stem, suffix = os.path.splitext(name)
    stem, suffix = os.path.splitext(stem + _SHORT_FORMS.get(suffix.lower(), suffix.lower()))
    try:
        with opener() as opened:
            # Archives are read with seeks, and each would rewind the compressed stream around this one.
            nested = depth and suffix in (".tar", ".zip", *_DECOMPRESS) and 0 < size <= MAX_FILE_BYTES
            file = io.BytesIO(opened.read()) if nested else opened
            if suffix == ".tar" or (suffix in _DECOMPRESS and tarfile.is_tarfile(file)):
                yield from _tar(name, file, depth + 1, pieces)
            elif suffix == ".zip":
                yield from _zip(name, file, depth + 1, pieces)
            elif suffix in _DECOMPRESS:
                file.seek(0)
                yield from _unpack(stem, partial(_DECOMPRESS[suffix], file), 0, depth + 1, pieces)
            else:
                yield from pieces(name, file, size)
    except READ_ERRORS as error:
        yield Entry(name, problem=DAMAGED, detail=str(error))


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a cut or garbled header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]  # a block of zeros: the true end
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(f"the rest of the archive is lost: {error}") from None


def _tar(name: str, file: IO[bytes], depth: int, pieces: Pieces) -> Iterator[Entry]:
    # A flipped bit can decompress into plausible moves, and the checksum comes last. What precedes a cut is sound.
    file.seek(0)
    with tarfile.open(fileobj=file) as checked, suppress(EOFError):
        is_compressed = checked.fileobj is not file or isinstance(file, zstd.ZstdFile)
        while is_compressed and checked.fileobj.read(2**20):
            pass
    file.seek(0)
    with tarfile.open(fileobj=file, tarinfo=_StrictHeader) as first:
        tar: Any = first
        while tar:
            while member := tar.next():
                tar.members.clear()  # or it would remember every header
                if member.isfile() and not _hidden(PurePath(member.name)):
                    opener = partial(tar.extractfile, member)
                    yield from _unpack(f"{name}/{member.name}", opener, member.size, depth, pieces)
            tar = _joined_tar(tar.fileobj)


def _joined_tar(stream: IO[bytes]) -> tarfile.TarFile | None:
    """The one that `cat` put after the zeros that end another."""
    end = stream.tell()
    while (block := stream.read(tarfile.BLOCKSIZE)) and not any(block):
        if stream.tell() - end > MAX_PADDING:
            raise tarfile.ReadError("the rest of the archive is zeros")
    if not block:
        return None
    stream.seek(stream.tell() - len(block))
    return tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader)


def _zip(name: str, file: IO[bytes], depth: int, pieces: Pieces) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if not entry.is_dir() and not _hidden(PurePath(entry.filename)):
                opener = partial(archive.open, entry)
                yield from _unpack(f"{name}/{entry.filename}", opener, entry.file_size, depth, pieces)
