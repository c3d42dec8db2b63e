"""`moyo gtp`."""

import contextlib
import io
import sys
from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.play_options import PlayerOptions, SearchOptions


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([PlayerOptions, SearchOptions])
    del flags["game"], flags["encoder"]
    parser = Parser(flags, prog="moyo gtp", description="Play Go over the Go Text Protocol.")
    parser.add_checkpoint()
    given = parser.parse(argv)
    from framework.tasks.go.gtp import serve  # these bring in torch, which --help must not wait for
    from framework.tasks.go.player import Player

    for stream in (sys.stdin, out := sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="surrogateescape")  # a file's name need not be valid text
    # What a user's own network prints must not get into the protocol.
    with contextlib.redirect_stdout(sys.stderr):
        player = Player(given["checkpoint"], settings_of(PlayerOptions, given), given.get("simulations"))
        serve(player, sys.stdin, out)
    return {}
