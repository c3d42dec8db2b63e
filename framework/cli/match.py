"""`moyo match`."""

from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.go.play_options import MatchOptions, PlayerOptions


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([MatchOptions, PlayerOptions])
    parser = Parser(flags, prog="moyo match", description="Play games of Go against an opponent.")
    parser.add_checkpoint()
    parser.add_json()
    given = parser.parse(argv)
    from framework.tasks.go.match import play_match  # it brings in torch, which --help must not wait for

    return play_match(given["checkpoint"], settings_of(PlayerOptions, given), settings_of(MatchOptions, given))
