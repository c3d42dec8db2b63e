"""What a data set of games holds."""

import math
from collections import Counter
from typing import Any

import numpy as np

from forward_models.data.indexed import IndexedDataset
from forward_models.records import details
from forward_models.records.format import BOTH, RecordFormat

# The seconds below which Lichess gives a game of chess these names.
SPEEDS = {"bullet": 180, "blitz": 480, "rapid": 1500, "slower": math.inf}


def _speed(seconds: float) -> str:
    if math.isnan(seconds):
        return "unknown"
    return next((name for name, limit in SPEEDS.items() if seconds < limit), "slower")


def summarize(dataset: IndexedDataset, format: RecordFormat) -> dict[str, Any]:
    """Players and ranks are counted once for each side of a game."""
    ranks = details.by_side(dataset, format, "_rank", format.rank_or_nan, float).ravel()
    groups = Counter(format.rank_group(int(rank)) for rank in np.sort(ranks[~np.isnan(ranks)]))
    groups.update(["unknown"] * int(np.isnan(ranks).sum()))
    speeds = Counter(details.column(dataset, "time_control", lambda text: _speed(format.seconds(text)), object, ""))
    return {
        "game": format.game_name,
        "moves": sum(map(format.length, details.moves_of(dataset, format))),
        "players": dict(details.players(dataset, format).most_common()),
        "ranks": dict(groups),
        "time_controls": {name: speeds[name] for name in (*SPEEDS, "unknown") if speeds[name]},
        **format.summary(dataset),
        "one_side_only": int(np.count_nonzero(details.column(dataset, "learn_from", int, int, BOTH) != BOTH)),
    }
