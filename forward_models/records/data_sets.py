"""Which game a data set holds. Nothing here imports a game."""

import shlex

from forward_models.data.indexed import IndexedDataset
from forward_models.protocol import ForwardModelError
from forward_models.user_code import may_be_same_game, names_code

BEFORE_VERSION_3 = "go"  # the game of a data set that gives only the size of its board


def game_of(dataset: IndexedDataset) -> str | None:
    """As --game names it, or None for other records than games."""
    games = {each.get("game", BEFORE_VERSION_3 if "board_size" in each else None) for each in dataset.attributes()}
    if len(games) > 1:
        raise ForwardModelError(f"{dataset} hold different games: {', '.join(sorted(map(str, games)))}")
    return games.pop()


def trusted_game(dataset: IndexedDataset, named: str | None) -> str:
    """The data set's game. The user's own must be `named` again, and may have moved to another module."""
    if (own := game_of(dataset)) is None:
        raise ForwardModelError(f"{dataset} does not hold games: make it with `moyo index`")
    if names_code("game", own) and named is None:
        raise ForwardModelError(
            f"a data set cannot import code by itself: if you trust it, pass --game {shlex.quote(own)}"
        )
    if named is None:
        return own
    if not may_be_same_game(own, named):
        raise ForwardModelError(f"{dataset} holds games of {own}, not of {named}")
    return named
