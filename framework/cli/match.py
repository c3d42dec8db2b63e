"""`moyo match`."""

from typing import Any

from framework.flags import Parser, flags_of, settings_of
from framework.tasks.play.settings import MatchOptions, PlayerOptions


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([MatchOptions, PlayerOptions])
    parser = Parser(flags, prog="moyo match", description="Play games of Go against an opponent.")
    parser.add_checkpoint()
    parser.add_json()
    given = parser.parse(argv)
    from framework.tasks.play.match import play_match  # it brings in torch, which --help must not wait for

    return play_match(given["checkpoint"], settings_of(PlayerOptions, given), settings_of(MatchOptions, given))
