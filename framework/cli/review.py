"""`moyo review`."""

import os
from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.games.options import LoadingOptions, StyleOptions
from framework.tasks.go.play_options import KomiOfPlay, OwnPlanes, RankGapOfPlay, ReviewOptions, RulesOfPlay

SIMULATIONS = 100


def run(argv: list[str]) -> dict[str, Any]:
    of_player = {"rank": flags_of([StyleOptions])["rank"]} | flags_of(
        [KomiOfPlay, RulesOfPlay, RankGapOfPlay, LoadingOptions, OwnPlanes]
    )
    del of_player["encoder"]
    flags = flags_of([ReviewOptions]) | of_player
    parser = Parser(flags, prog="moyo review", description="Review a game of Go, or sum up a player's games.")
    parser.add_checkpoint()
    parser.add_argument("game", help="an SGF, GIB or NGF file, whose first game is reviewed, or a folder of games")
    parser.add_json()
    given = parser.parse(argv)
    from framework.tasks.go.player import open_go_player  # these bring in torch, which --help must not wait for
    from framework.tasks.go.review.folder import review_folder
    from framework.tasks.go.review.game import review_game

    chosen, opt = {name: given[name] for name in given.keys() & of_player}, settings_of(ReviewOptions, given)
    player = open_go_player(given["checkpoint"], chosen)
    player.limit(given.get("simulations", SIMULATIONS if player.can_search else 0))
    if opt.player is not None or os.path.isdir(os.path.expanduser(given["game"])):
        return review_folder(player, given["game"], opt, chosen)
    return review_game(player, given["game"], opt)
