"""`moyo play`."""

import dataclasses
from typing import Any

from framework.config.flags import Parser, flags_of, settings_of
from framework.tasks.play_options import PersonOptions, PlayerOptions, SearchOptions

SIMULATIONS = 400


def run(argv: list[str]) -> dict[str, Any]:
    flags = flags_of([PersonOptions, SearchOptions, PlayerOptions])
    del flags["rank"]
    help = f"simulations of the search for each move; {SIMULATIONS} by default, if the network has a value head"
    flags["simulations"] = dataclasses.replace(flags["simulations"], help=help)
    parser = Parser(flags, prog="moyo play", description="Play a game against a checkpoint, in the terminal.")
    parser.add_checkpoint()
    parser.add_json()
    given = parser.parse(argv)
    from framework.tasks.players import GamePlayer, load_player  # these bring in torch, which --help must not wait for
    from framework.tasks.terminal import play_in_terminal

    changes = settings_of(PlayerOptions, given).changes() | {
        name: given[name] for name in given.keys() & {"board_size"}
    }
    player = load_player(given["checkpoint"], given.get("simulations", 0), given.get("game"), **changes)
    if "simulations" not in given and "value" in player.agent.bundle:
        player = GamePlayer(player.agent, player.game, SIMULATIONS)
    return play_in_terminal(player, int(settings_of(PersonOptions, given).second))
