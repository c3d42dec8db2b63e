"""`moyo match`."""

import pkgutil
from typing import Any

from framework.config.flags import Parser, flags_of, settings_of, unknown_argument
from framework.tasks.games.kind import flags_of_kinds, kind_of
from framework.tasks.games.options import (
    LoadingOptions,
    MatchOptions,
    NamedGameOptions,
    SearchOptions,
    StyleOptions,
    with_game_named,
)

PLAYERS = (
    "the first is a checkpoint or run folder; each other one is that too, or `random`, or the command of a GTP or UCI "
    "engine in quotes. NAME@N searches with N simulations for each move"
)


def run(argv: list[str]) -> dict[str, Any]:
    of_player = flags_of([StyleOptions, LoadingOptions]) | flags_of_kinds("loading") | flags_of_kinds("player")
    flags = flags_of([MatchOptions, NamedGameOptions, SearchOptions])
    flags |= {name: spec for name, spec in (of_player | flags_of_kinds("match")).items() if name not in flags}
    parser = Parser(flags, prog="moyo match", description="Play games between all pairs of players, and rate them.")
    parser.add_argument("players", nargs="+", metavar="PLAYER", help=PLAYERS)
    parser.add_json()
    given, rest = parser.split(argv)  # the rest are the players that follow a flag
    for word in [word for word in rest if word.startswith("-")]:
        raise unknown_argument(word, flags)
    names = [*given.pop("players"), *rest]
    given = with_game_named({name: flags[name].convert(value) for name, value in given.items()})
    from framework.tasks.games.loading import game_of_checkpoint, require_sample
    from framework.tasks.games.matches.entrants import entrants  # these bring in torch, which --help must not wait for
    from framework.tasks.games.matches.tournament import play_match

    require_sample(given)
    opt = settings_of(MatchOptions, given)
    players = entrants(names, {name: given[name] for name in given.keys() & of_player}, given.get("simulations"), opt)
    (kind := kind_of(given.get("game") or game_of_checkpoint(players[0].name))).refuse_others("match", given)
    return play_match(pkgutil.resolve_name(kind.contest)(players, given), players, opt)
