"""What a data set of games holds."""

from collections import Counter
from typing import Any

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.go import details, ranks, results
from forward_models.go.model import board_size
from forward_models.go.notation import LETTERS
from forward_models.go.selection import handicap


def _kind_of_result(text: str) -> str:
    if abs(winner := results.winner(text)) != 1:
        return "draw" if winner == 0 else "none"
    how = "resignation" if results.resigned(text) else "other" if results.margin(text) is None else "points"
    return f"{LETTERS[int(winner)]}+{how}"


def summarize(dataset: IndexedDataset) -> dict[str, Any]:
    """Players and ranks are counted once for each side of a game."""
    size, moves, handicaps = board_size(dataset), 0, Counter[int]()
    for game in details.tables(dataset):
        moves += len(game["stones"]) - int(game["setup"])
        handicaps[handicap(game, size)] += 1
    strengths = Counter[int | None]()
    for side in ("black", "white"):
        strengths.update(details.column(dataset, f"{side}_rank", ranks.strength, object))
    unknown = {"unknown": strengths.pop(None)} if None in strengths else {}
    return {
        "board_size": size,
        "moves": moves,
        "players": dict(details.players(dataset).most_common()),
        "ranks": {ranks.name(each): strengths[each] for each in sorted(key or 0 for key in strengths)} | unknown,
        "handicaps": {str(stones): handicaps[stones] for stones in sorted(handicaps)},
        "results": dict(Counter(details.column(dataset, "result", _kind_of_result, object)).most_common()),
        "with_territory": int(np.count_nonzero(details.column(dataset, "territory", len, int))),
        "one_side_only": int(np.count_nonzero(details.column(dataset, "learn_from", int, int) != details.BOTH)),
    }
