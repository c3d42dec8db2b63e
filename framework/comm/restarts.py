"""Recognizes a run that torchrun has restarted, so that it resumes without `--resume`.

The count of restarts cannot tell: it stays 0 on a node that restarts because another came or went.
"""

import os
import socket
from pathlib import Path

from framework.comm.group import Group
from framework.comm.ranks import under_torchrun
from framework.io.run_folder import RUNS, named_folder, replace_text

MARK = ".launchers"


def launchers(group: Group, run_number: int) -> list[str]:
    """A name for this run under each torchrun of the job."""
    if not under_torchrun():
        return []
    # Each torchrun makes a log folder of its own, with a folder in it for each attempt.
    logs = os.environ.get("TORCHELASTIC_ERROR_FILE", "").partition("attempt_")[0] or os.getppid()
    return sorted(set(group.gather(f"{socket.gethostname()} {logs} run {run_number}")))


def restarted_run(out: str | None, names: list[str]) -> Path | None:
    for folder in ([named_folder(out)] if out else RUNS.glob("*")) if names else ():
        if (folder / MARK).is_file() and set(names) & set((folder / MARK).read_text(encoding="utf-8").splitlines()):
            return folder
    return None


def mark(folder: Path, names: list[str]) -> None:
    if names:
        replace_text(folder / MARK, "\n".join(names))
