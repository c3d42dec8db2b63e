"""`moyo play`."""

import dataclasses
from typing import Any

from framework.config.flags import Parser, flags_of
from framework.tasks.games.kind import flags_of_kinds, kind_of
from framework.tasks.games.options import (
    LoadingOptions,
    NamedGameOptions,
    PersonOptions,
    SearchOptions,
    StyleOptions,
    with_game_named,
)

SIMULATIONS = 400


def run(argv: list[str]) -> dict[str, Any]:
    of_player = flags_of([StyleOptions, LoadingOptions]) | flags_of_kinds("play")
    help = f"simulations of the search for each move; {SIMULATIONS} by default, if the network has a value head"
    search = {"simulations": dataclasses.replace(flags_of([SearchOptions])["simulations"], help=help)}
    flags = flags_of([PersonOptions, NamedGameOptions]) | search | of_player
    parser = Parser(flags, prog="moyo play", description="Play a game against a checkpoint, in the terminal.")
    parser.add_checkpoint()
    parser.add_json()
    given = with_game_named(parser.parse(argv))
    from framework.tasks.games.loading import game_of_checkpoint, load_player
    from framework.tasks.games.terminal import play_in_terminal  # it brings in torch, which --help must not wait for

    kind_of(given.get("game") or game_of_checkpoint(given["checkpoint"])).refuse_others("play", given)
    own = {name: given[name] for name in given.keys() & of_player}
    player = load_player(given["checkpoint"], given.get("simulations", 0), given.get("game"), **own)
    if "simulations" not in given and player.can_search and not player.style.sample:
        player.limit(SIMULATIONS)
    return play_in_terminal(player, 1 if given.get("second") else given.get("seat", 1) - 1)
