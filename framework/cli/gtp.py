"""`moyo gtp`."""

import contextlib
import io
import sys
from collections.abc import Iterable
from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.go.protocol import Connection
from framework.tasks.play_options import EngineOptions, PlayerOptions, SearchOptions, ThinkingOptions


def _commands() -> Iterable[str]:
    """Not sys.stdin itself: Python aborts at exit if a thread is still reading from that."""
    try:
        # A file's name need not be valid text.
        return open(sys.stdin.fileno(), encoding=sys.stdin.encoding, errors="surrogateescape", closefd=False)
    except io.UnsupportedOperation:
        return sys.stdin


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([PlayerOptions, SearchOptions, ThinkingOptions, EngineOptions])
    del flags["game"], flags["encoder"]
    parser = Parser(flags, prog="moyo gtp", description="Play Go over the Go Text Protocol.")
    parser.add_checkpoint()
    given = parser.parse(argv)
    if isinstance(out := sys.stdout, io.TextIOWrapper):
        out.reconfigure(errors="surrogateescape")
    connection = Connection(_commands(), out)
    from framework.tasks.go.engine import Engine  # these bring in torch, which `name` must not wait for
    from framework.tasks.go.gtp import Commands
    from framework.tasks.go.player import Player

    # What a user's own network prints must not get into the protocol.
    with contextlib.redirect_stdout(sys.stderr):
        limits = given.get("simulations"), given.get("seconds")
        player = Player(given["checkpoint"], settings_of(PlayerOptions, given), *limits)
        engine = Engine(player, settings_of(EngineOptions, given), limits != (None, None))
        engine.warm_up()
        connection.serve(Commands(engine, connection.is_interrupted))
    return {}
