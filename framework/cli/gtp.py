"""`moyo gtp`."""

import contextlib
import sys
from typing import Any

from framework.config.flags import Parser, flags_of
from framework.tasks.games.connection import standard_streams
from framework.tasks.games.options import LoadingOptions, SearchOptions, StyleOptions
from framework.tasks.go.play_options import KomiOfPlay, OwnPlanes, RankGapOfPlay, ResignOptions, RulesOfPlay
from framework.tasks.go.protocol import Connection


def run(argv: list[str]) -> dict[str, Any]:
    of_player = flags_of([StyleOptions, KomiOfPlay, RulesOfPlay, RankGapOfPlay, LoadingOptions, OwnPlanes])
    del of_player["encoder"]
    flags = flags_of([SearchOptions, ResignOptions]) | of_player
    parser = Parser(flags, prog="moyo gtp", description="Play Go over the Go Text Protocol.")
    parser.add_checkpoint()
    given = parser.parse(argv)
    connection = Connection(*standard_streams())
    from framework.tasks.go.engine import GoEngine  # these bring in torch, which `name` must not wait for
    from framework.tasks.go.gtp import Commands
    from framework.tasks.go.player import open_go_player

    # What a user's own network prints must not get into the protocol.
    with contextlib.redirect_stdout(sys.stderr):
        player = open_go_player(given["checkpoint"], {name: given[name] for name in given.keys() & of_player})
        engine = GoEngine(player, given)
        engine.warm_up()
        connection.serve(Commands(engine, connection.input.has_more))
    return {}
