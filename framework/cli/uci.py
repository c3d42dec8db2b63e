"""`moyo uci`."""

import contextlib
import sys
from typing import Any

from framework.config.flags import Parser, flags_of
from framework.tasks.chess.protocol import Connection
from framework.tasks.games.connection import standard_streams
from framework.tasks.games.options import LoadingOptions, SearchOptions, StyleOptions


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([SearchOptions, StyleOptions, LoadingOptions])
    parser = Parser(flags, prog="moyo uci", description="Play chess over the Universal Chess Interface.")
    parser.add_checkpoint()
    given = parser.parse(argv)
    connection = Connection(*standard_streams(), given.get("rank", ""), given.get("sample", False))
    from framework.tasks.chess.uci import Session  # these bring in torch, which `uci` must not wait for
    from framework.tasks.games.engine import Engine
    from framework.tasks.games.loading import open_player

    # What a user's own network prints must not get into the protocol.
    with contextlib.redirect_stdout(sys.stderr):
        own = {name: given[name] for name in given.keys() & flags_of([StyleOptions, LoadingOptions])}
        session = Session(Engine(open_player(given["checkpoint"], own), given), connection)
        session.warm_up()
        session.serve()
    return {}
