"""How a match went, in print and as the result of the command."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from framework.acting.search.ratings import elo, wilson
from framework.tasks.games.matches.entrants import RANDOM
from framework.tasks.games.matches.folder import GameLine, Pair


def _pair(pair: Pair, records: Sequence[GameLine], subject: str) -> dict[str, Any]:
    outcomes, games = Counter(np.sign(record["score"]) for record in records), len(records)
    rate, openings = (outcomes[1] + outcomes[0] / 2) / games, len({record["opening"] for record in records})
    low, high = interval = wilson(rate, games)
    drawn, opponent = f" and drew {outcomes[0]}" if outcomes[0] else "", records[0].get("opponent", pair[1])
    share = f"{rate:.1%} (95% interval {low:.1%} to {high:.1%})"
    print(f"{subject} {outcomes[1]}{drawn} of {games} against {opponent}: {share}.")
    repeats = len({(record["opening"], record["player"]) for record in records}) < games
    if repeats and not any(re.fullmatch(rf"{RANDOM}( #\d+)?", label) for label in pair):
        print(f"Only {openings} openings differed, so the interval may be too narrow: raise --opening_moves.")
    counts = {"games": games, "openings": openings, "wins": outcomes[1], "losses": outcomes[-1], "draws": outcomes[0]}
    return {**counts, "win_rate": rate, "interval": interval}


def summarize(labels: list[str], pairs: list[Pair], records: list[GameLine], folder: object) -> dict[str, Any]:
    points, results = np.zeros((len(labels), len(labels))), []
    for pair in pairs:
        theirs = [record for record in records if record["players"] == pair]
        results.append(
            {"players": pair} | (found := _pair(pair, theirs, "Won" if len(pairs) == 1 else f"{pair[0]} won"))
        )
        first, second = map(labels.index, pair)
        points[first, second], points[second, first] = found["games"] * np.array(
            [found["win_rate"], 1 - found["win_rate"]]
        )
    ratings = [
        {"player": label, "elo": rating, "interval": [rating - reach, rating + reach]}
        for label, rating, reach in zip(labels, *(part.tolist() for part in elo(points)), strict=True)
    ]
    print("   Elo   95% interval  player")
    for each in sorted(ratings, key=lambda each: -each["elo"]):
        print(f"{round(each['elo']):6}  {'{} to {}'.format(*map(round, each['interval'])):>13}  {each['player']}")
    endings = Counter(record["ending"] for record in records)
    print(f"{', '.join(f'{count} {how}' for how, count in endings.items())}. The games are in {folder}.")
    overall = {
        "games": len(records),
        "endings": dict(endings),
        "ratings": ratings,
        "pairs": results,
        "out": str(folder),
    }
    return (results[0] if len(pairs) == 1 else {}) | overall
