"""Errors that are the user's to fix, and so need a message but no traceback."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class UsageError(ValueError):
    """Raised for a mistake in the options, the callbacks or the files that you gave."""


class Diverged(FloatingPointError):
    """A loss or a weight is no longer finite."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class RankFailed(RuntimeError):
    """Another process of the run, or a worker, has failed or gone silent."""


class OpponentFailed(RuntimeError):
    """The other program of a match has ended, gone silent or broken the rules."""


class WriteFailed(OSError):
    """A full disk, or the like."""


@contextmanager
def writing(what: object, comfort: str, *more_kinds: type[Exception]) -> Iterator[None]:
    """Name what could not be written, and say what is safe."""
    kinds: tuple[type[Exception], ...] = (OSError, *more_kinds)
    try:
        yield
    except WriteFailed:
        raise
    except kinds as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise WriteFailed(f"cannot write {what}: {cause}; {comfort}") from error


OUT_OF_MEMORY = (
    "The run has run out of memory. Halve --batchsize and double --accumulate, which keeps the effective batch, "
    "or choose a smaller network. Other programs on the same GPU count too."
)


def is_out_of_memory(error: BaseException) -> bool:
    """torch has an error class for it on CUDA, but only a message on the CPU and on MPS."""
    return isinstance(error, MemoryError) or any(
        text in str(error) for text in ("out of memory", "can't allocate memory")
    )


def require_extra(extra: str, who: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(f"{who} needs the extra `{extra}`: pip install '.[{extra}]' in Moyo's folder")


def suggestion(name: str, known: Iterable[str], prefix: str = "") -> str:
    """The end of an error message that offers the nearest known name, if one is near."""
    lowered = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), lowered, n=1)
    return f"; did you mean {prefix}{lowered[nearest[0]]}?" if nearest else ""
