"""Whether progress bars are shown, and how text from elsewhere is."""

import sys


def shows_progress(asked: bool | None) -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) if asked is None else asked


def printable(text: str) -> str:
    """Text from a user's files must not steer the terminal."""
    return text if text.isprintable() else ascii(text)
