"""The `moyo` command. Each command is a module here whose `run(argv)` returns what `--json` prints."""

import contextlib
import importlib
import io
import json
import os
import select
import signal
import sys
from collections.abc import Iterator, Sequence

from framework.comm.ranks import launched_by_rank_0, own_rank
from framework.errors import (
    OUT_OF_MEMORY,
    Diverged,
    OpponentFailed,
    RankFailed,
    UsageError,
    WriteFailed,
    is_out_of_memory,
    suggestion,
)

COMMANDS = {
    "train": "train an agent",
    "index": "turn game records into a data set",
    "info": "show what a data set, checkpoint or run holds",
    "evaluate": "evaluate a checkpoint",
    "check": "try an environment, and name what would keep it from being learned",
    "compare": "list runs, with the settings in which they differ and their results",
    "sweep": "search for better settings",
    "plot": "draw the learning curves of runs",
    "export": "write a checkpoint's policy as ONNX",
    "gtp": "play Go with a checkpoint, as a GTP engine",
    "uci": "play chess with a checkpoint, as a UCI engine",
    "match": "play checkpoints, random moves and engines against each other, and rate them",
    "play": "play a game against a checkpoint, in the terminal",
    "review": "review a game of Go, or sum up a player's games",
}
USAGE = "usage: moyo COMMAND [flags]\n\n{}\n\nWith --json, a command prints one JSON object and nothing else.".format(
    "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
)


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """At the descriptor too, for what worker processes and C libraries print."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _discard_unread_output() -> bool:
    """Whether the reader of our output has gone, as `head` does. If so, the flush at exit must not fail again."""
    if not hasattr(select, "poll"):  # Windows
        return False
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor)
    unread = [descriptor for descriptor, events in outputs.poll(0) if events & (select.POLLERR | select.POLLHUP)]
    for descriptor in unread:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
    return bool(unread)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake, 1 for a run that could not go on."""
    try:
        return _run(argv)
    except BrokenPipeError:
        if not _discard_unread_output():  # another pipe, such as a simulator's
            raise
        return 128 + signal.SIGPIPE
    finally:
        with contextlib.suppress(OSError):
            print(end="", flush=True)
        _discard_unread_output()


def _run(argv: Sequence[str] | None) -> int:
    name, *words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    for stream in (sys.stdout, sys.stderr):  # a Windows code page lacks most of Unicode
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")
    if name in ("-h", "--help"):
        print(USAGE)
        return 0
    as_json = "--json" in words
    try:
        if name not in COMMANDS:
            raise UsageError(f"unknown command {name!r}{suggestion(name, COMMANDS)}\n{USAGE}")
        if as_json and name in ("gtp", "uci"):
            raise UsageError(f"{name} has no --json: its standard output is the protocol")
        command = importlib.import_module(f"{__name__}.{name}")
        with _output_to_stderr() if as_json else contextlib.nullcontext():
            result = command.run([word for word in words if word != "--json"])
    except KeyboardInterrupt as error:
        with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
            if not own_rank():
                print(f"moyo: {str(error) or 'interrupted'}", file=sys.stderr)
        return 128 + getattr(error, "number", signal.SIGINT)
    except (Diverged, WriteFailed, RankFailed, OpponentFailed, UsageError) as error:
        if not (isinstance(error, RankFailed) and launched_by_rank_0()):
            print(f"moyo: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print(f"moyo: error: {str(error).partition(chr(10))[0] or 'out of memory'}\n{OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except ValueError as error:
        from bundles import BundleError  # only now: it brings in torch
        from forward_models.protocol import ForwardModelDied, ForwardModelError

        if not isinstance(error, BundleError | ForwardModelError):
            raise
        print(f"moyo: error: {error}", file=sys.stderr)
        return 1 if isinstance(error, ForwardModelDied) else 2
    if as_json and not own_rank():
        print(json.dumps(result))
    return command.exit_status(result) if hasattr(command, "exit_status") else 0
