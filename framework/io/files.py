"""Where output goes, so that none is lost."""

import errno
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from framework.errors import UsageError, writing

_OF_A_DISK = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EACCES)


@contextmanager
def replacing(name: str, flag: str) -> Iterator[Path]:
    """A file that takes the place of `name` only once it is complete."""
    path = Path(name).expanduser()
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        partial.touch()
    except OSError as error:
        raise UsageError(f"{flag} {name}: {error}") from error
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno not in _OF_A_DISK:  # such as an environment's own
            raise
        with writing(name, "any earlier file is whole"):
            raise
    finally:
        partial.unlink(missing_ok=True)


def new_folders(parent: Path) -> Iterator[Path]:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return (parent / (f"{stamp}-{number}" if number > 1 else stamp) for number in itertools.count(1))
