"""`moyo review`."""

from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.games.options import LoadingOptions, StyleOptions
from framework.tasks.go.play_options import KomiOfPlay, OwnPlanes, ReviewOptions, RulesOfPlay

SIMULATIONS = 100


def run(argv: list[str]) -> dict[str, Any]:
    of_player = {"rank": flags_of([StyleOptions])["rank"]} | flags_of(
        [KomiOfPlay, RulesOfPlay, LoadingOptions, OwnPlanes]
    )
    del of_player["encoder"]
    flags = flags_of([ReviewOptions]) | of_player
    parser = Parser(flags, prog="moyo review", description="Review a game of Go, as a web page or as SGF.")
    parser.add_checkpoint()
    parser.add_argument("game", help="an SGF, GIB or NGF file; if it has several games, the first is reviewed")
    parser.add_json()
    given = parser.parse(argv)
    from framework.tasks.go.player import open_go_player  # these bring in torch, which --help must not wait for
    from framework.tasks.go.review import write_review

    player = open_go_player(given["checkpoint"], {name: given[name] for name in given.keys() & of_player})
    player.limit(given.get("simulations", SIMULATIONS if player.can_search else 0))
    return write_review(player, given["game"], settings_of(ReviewOptions, given))
