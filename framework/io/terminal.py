"""Whether progress bars are shown."""

import sys


def shows_progress(asked: bool | None) -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) if asked is None else asked
