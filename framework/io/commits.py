"""The git commit of the user's code, for the run folder."""

import subprocess
import sys
from pathlib import Path

SECONDS = 5  # a run does not wait long for a slow repository
DIRTY = "-dirty"
_OURS = Path(__file__).parents[1]


def _code_folder() -> Path:
    """The script's. A command or a notebook imports the user's modules from the working folder."""
    main = Path(getattr(sys.modules["__main__"], "__file__", None) or _OURS).resolve()
    installed = any(main.is_relative_to(Path(place).resolve()) for place in (_OURS, sys.prefix))
    return Path.cwd() if installed else main.parent


def _git(*words: str) -> str | None:
    """None if there is no git, no repository or no commit."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(_code_folder()), *words]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def current_commit() -> str | None:
    """It ends in DIRTY unless the tracked files are known to be as they were committed."""
    if (commit := _git("rev-parse", "--verify", "HEAD")) is None:
        return None
    return commit if _git("status", "--porcelain", "--untracked-files=no") == "" else commit + DIRTY
