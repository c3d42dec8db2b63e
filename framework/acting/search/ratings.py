"""From counts of games to rates and ratings, with 95% intervals."""

import math

import numpy as np

Z = 1.959964
ELO = 400 / math.log(10)  # for each unit of log odds
PRIOR_GAMES = 1.0  # drawn between each pair that met, so that a clean sweep gives a finite rating
NEWTON_STEPS = 50


def wilson(rate: float, games: float) -> list[float]:
    """The score interval of Wilson (1927), which also holds near 0 and 1."""
    middle, reach = rate + Z**2 / (2 * games), Z * math.sqrt(rate * (1 - rate) / games + (Z / (2 * games)) ** 2)
    return [min(max((middle + side * reach) / (1 + Z**2 / games), 0.0), 1.0) for side in (-1, 1)]


def share_of_stakes(leads: np.ndarray) -> float:
    """The rate of winning, where each game counts by what was won or lost in it. A draw is half of an average game."""
    decided = np.abs(leads[leads != 0])
    return float((leads.sum() / decided.mean() + len(leads)) / (2 * len(leads))) if len(decided) else 0.5


def elo(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest ratings under the Bradley-Terry model, whose mean is 0, and how far their intervals reach.

    `points[i, j]` is what i scored against j, with a draw as a half.
    """
    points = points + PRIOR_GAMES / 2 * (points + points.T > 0)
    games, ratings = points + points.T, np.zeros(len(points))
    for _ in range(NEWTON_STEPS):
        chances = 1 / (1 + np.exp(ratings - ratings[:, None]))
        spread = games * chances * chances.T
        covariance = np.linalg.pinv(np.diag(spread.sum(1)) - spread, 1e-10, hermitian=True)
        ratings += covariance @ (points - games * chances).sum(1)
    return ELO * ratings, Z * ELO * np.sqrt(covariance.diagonal())


def elo_gap(share: float, games: int) -> float:
    """Between two players, of whom the first has scored this share."""
    first, second = elo(games * np.array([[0, share], [1 - share, 0]]))[0]
    return float(first - second)
