"""How a match went, in print and as the result of the command."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame
from framework.acting.search.ratings import elo, share_of_stakes, wilson
from framework.tasks.games.matches.entrants import RANDOM
from framework.tasks.games.matches.folder import GameLine, Pair


def _mean_returns(pair: Pair, records: Sequence[GameLine]) -> dict[str, Any]:
    """Of the two players, each over the seats that it took."""
    returns = np.array([record["returns"] for record in records])
    is_first = np.arange(returns.shape[1]) == np.array([record["player"] for record in records])[:, None]
    means = [float(returns[is_first].mean()), float(returns[~is_first].mean())]
    print(f"The mean return is {means[0]:.4g} for {pair[0]}, and {means[1]:.4g} for {pair[1]}.")
    return {"returns": means}


def _pair(pair: Pair, records: Sequence[GameLine], subject: str, game: BatchedGame) -> dict[str, Any]:
    leads, games = np.array([record["score"] for record in records]), len(records)
    outcomes, openings = Counter(np.sign(leads)), len({(record["opening"], record.get("seed")) for record in records})
    rate = share_of_stakes(np.sign(leads) if game.is_duel else leads)
    low, high = interval = wilson(rate, _worth(np.sign(leads) if game.is_duel else leads))
    drawn, opponent = f" and drew {outcomes[0]}" if outcomes[0] else "", records[0].get("opponent", pair[1])
    share = f"{rate:.1%}{'' if game.is_duel else ' of the stakes'} (95% interval {low:.1%} to {high:.1%})"
    print(f"{subject} {outcomes[1]}{drawn} of {games} against {opponent}: {share}.")
    repeats = game.needs_openings and len({(record["opening"], record["player"]) for record in records}) < games
    if repeats and not any(re.fullmatch(rf"{RANDOM}( #\d+)?", label) for label in pair):
        print(f"Only {openings} openings differed, so the interval may be too narrow: raise --opening_moves.")
    counts = {"games": games, "openings": openings, "wins": outcomes[1], "losses": outcomes[-1], "draws": outcomes[0]}
    return {**counts, "win_rate": rate, "interval": interval} | ({} if game.is_duel else _mean_returns(pair, records))


def _worth(leads: np.ndarray) -> float:
    """In games of equal stakes, which say more than as many of unequal ones (Kish's effective size)."""
    stakes = np.abs(leads[leads != 0])
    return float(len(leads) * stakes.mean() ** 2 / np.square(stakes).mean()) if len(stakes) else len(leads)


def summarize(
    labels: list[str], pairs: list[Pair], records: list[GameLine], game: BatchedGame, folder: object
) -> dict[str, Any]:
    points, results = np.zeros((len(labels), len(labels))), []
    for pair in pairs:
        theirs = [record for record in records if record["players"] == pair]
        found = _pair(pair, theirs, "Won" if len(pairs) == 1 else f"{pair[0]} won", game)
        results.append({"players": pair} | found)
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
