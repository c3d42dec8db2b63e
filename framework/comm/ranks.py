"""This process's place in its job, as the launcher gives it. This module stays free of torch, for `--help`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STORE, SEED, SEED_FOLDER = "MOYO_STORE", "MOYO_SEED", "MOYO_SEED_FOLDER"
_QUIET = ContextVar("quiet", default=False)
FIRST_FOLDER = os.getcwd()  # at `import framework`; other ranks run the script from here


def launched_by_rank_0() -> bool:
    return STORE in os.environ


def _number(name: str, default: int) -> int:
    # Alone, RANK and the like may be left over from something else.
    launched = "WORLD_SIZE" in os.environ and ("MASTER_ADDR" in os.environ or launched_by_rank_0())
    return int(os.environ.get(name, default)) if launched else default


def own_rank() -> int:
    dist = sys.modules.get("torch.distributed")
    return dist.get_rank() if dist and dist.is_available() and dist.is_initialized() else _number("RANK", 0)


def local_rank() -> int:
    return _number("LOCAL_RANK", 0)


def world_size() -> int:
    return _number("WORLD_SIZE", 1)


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def seed_of_process() -> dict[str, object]:
    """In a process that --seeds has started, the options that make it one of those runs."""
    if SEED not in os.environ:
        return {}
    return {"seeds": None, "seed": int(os.environ[SEED]), "out": os.environ[SEED_FOLDER]}


@contextmanager
def silenced(quiet: bool) -> Iterator[None]:
    """For --quiet. It holds in this thread alone, since another may have a run of its own."""
    token = _QUIET.set(quiet)
    try:
        yield
    finally:
        _QUIET.reset(token)


def say(text: str) -> None:
    """Print once for the whole job."""
    if not (own_rank() or _QUIET.get()):
        print(text, flush=True)
