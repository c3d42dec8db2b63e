"""The files that a command writes for the user, which must take the place of nothing that the user may want."""

import errno
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors

from framework.errors import UsageError, writing
from framework.io.files import partial_of

_OF_A_DISK = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EACCES)


def receipts_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("moyo") / "outputs"


def _receipt(path: Path) -> Path:
    """It holds the digest of what Moyo last wrote at `path`. Not all formats have room for a mark of their own."""
    return receipts_folder() / hashlib.sha256(bytes(path)).hexdigest()


def _digest(path: Path, flag: str) -> bytes:
    with path.open("rb") as file:
        return f"{flag} {hashlib.file_digest(file, 'sha256').hexdigest()}".encode()


def _is_our_own(path: Path, flag: str) -> bool:
    try:
        return _receipt(path).read_bytes() == _digest(path, flag)
    except OSError:
        return False


def _is_checkpoint(path: Path) -> bool:
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "np"):
        return True
    return path.suffix == ".safetensors"


def _require_room(path: Path, name: str, flag: str, replace: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise UsageError(f"{flag} {name}: it is {'a folder' if path.is_dir() else 'not a plain file'}")
    if _is_checkpoint(path):
        raise UsageError(f"{flag} {name} would replace a checkpoint: give another name")
    if path.stat().st_size and not (replace or _is_our_own(path, flag)):
        raise UsageError(
            f"{flag} {name} would replace a file that Moyo has not written, or that was changed since: "
            "give another name, or add --replace"
        )


@contextmanager
def replacing(name: str, flag: str, replace: bool) -> Iterator[Path]:
    """A file that takes the place of `name` only once it is complete."""
    with partial_of(path := Path(name).expanduser().resolve()) as partial:
        try:
            _require_room(path, name, flag, replace)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.touch()
        except OSError as error:
            raise UsageError(f"{flag} {name}: {error}") from error
        try:
            yield partial
            _require_room(path, name, flag, replace)  # again, since the work may have been long
            digest = _digest(partial, flag)
            partial.replace(path)
        except OSError as error:
            if error.errno not in _OF_A_DISK:  # such as an environment's own
                raise
            with writing(name, "any earlier file is whole"):
                raise
    with suppress(OSError):  # without it, the next command asks for --replace
        _receipt(path).parent.mkdir(parents=True, exist_ok=True)
        _receipt(path).write_bytes(digest)
