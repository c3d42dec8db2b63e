"""Errors that are the user's to fix, and so need a message but no traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake in the flags, the callbacks or the files given."""


class Diverged(FloatingPointError):
    """A loss or a weight is no longer finite."""


def suggestion(name: str, known: Iterable[str], prefix: str = "") -> str:
    """The end of an error message that offers the nearest known name, if one is near."""
    lowered = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), lowered, n=1)
    return f"; did you mean {prefix}{lowered[nearest[0]]}?" if nearest else ""
