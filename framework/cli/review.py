"""`moyo review`."""

from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.play_options import PlayerOptions, ReviewOptions

SIMULATIONS = 100


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([ReviewOptions, PlayerOptions])
    del flags["encoder"]
    parser = Parser(flags, prog="moyo review", description="Review a game of Go, as a web page or as SGF.")
    parser.add_checkpoint()
    parser.add_argument("game", help="an SGF, GIB or NGF file; if it has several games, the first is reviewed")
    parser.add_json()
    given = parser.parse(argv)
    from framework.tasks.go.player import Player  # these bring in torch, which --help must not wait for
    from framework.tasks.go.review import write_review
    from framework.tasks.go.thinking import Budget

    player = Player(given["checkpoint"], settings_of(PlayerOptions, given), given.get("simulations", 0))
    if player.has_value and player.has_pass and "simulations" not in given:
        player.budget = Budget(SIMULATIONS)
    return write_review(player, given["game"], settings_of(ReviewOptions, given))
