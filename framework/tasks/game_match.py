"""A match in any game but Go, which has engines and records of its own."""

import dataclasses
import json
from collections import Counter
from typing import Any

import numpy as np

from framework.acting.search.arena import Arena, at_random, searching
from framework.errors import UsageError, writing
from framework.tasks import matches
from framework.tasks.play_options import MatchOptions, PlayerOptions, SearchOptions
from framework.tasks.players import load_player

RECORD = "games.jsonl"
AT_ONCE = 256  # games


def play_match(checkpoint: str, settings: PlayerOptions, search: SearchOptions, opt: MatchOptions) -> dict[str, Any]:
    opponent, player = (
        matches.named_opponent(opt),
        load_player(checkpoint, search.simulations, search.game, **settings.changes()),
    )
    if opponent == matches.RANDOM:
        theirs = at_random(np.random.default_rng([opt.seed, 1]))
    elif matches.is_checkpoint(opponent):
        changes = dataclasses.replace(settings, **matches.foreign_code(opponent, vars(settings))).changes()
        theirs = searching(load_player(opponent, opt.simulations_of_opponent(search), player.game, **changes).search)
    else:
        raise UsageError(f"--opponent {opponent!r} is no checkpoint, nor the word random; only Go has engines")
    # Random moves vary the games well enough, and a random opening could lose one before the player has moved.
    usual = 0 if opponent == matches.RANDOM else matches.OPENING_MOVES
    opening_moves, outcomes = usual if opt.opening_moves is None else opt.opening_moves, Counter[float]()
    folder = matches.claim_folder(opt.out, RECORD)
    for first in range(0, opt.games, AT_ONCE):
        arena = Arena(player.game, opt.games, range(opt.games)[first : first + AT_ONCE], opening_moves, opt.seed)
        for _ in arena.play(searching(player.search), theirs):
            pass
        outcomes.update(np.sign(arena.scores).tolist())
        with writing(folder / RECORD, "the earlier games are whole"), (folder / RECORD).open("a") as file:
            for seat, score, moves in zip(arena.our_seats.tolist(), arena.scores.tolist(), arena.moves, strict=True):
                print(json.dumps({"player": seat, "score": score + 0.0, "actions": moves}), file=file)
    return matches.summarize(opponent, outcomes, Counter({"played to the end": opt.games}), arena.openings, folder)
