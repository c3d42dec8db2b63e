"""A match in a cooperative game, such as a puzzle: both players get the same deals, and the higher return wins."""

from collections.abc import Callable, Generator, Sequence

from forward_models.games.base import BatchedGame
from framework.acting.search.arena import Arena
from framework.tasks.games.matches.folder import GameLine, Pair
from framework.tasks.games.matches.sides import Contestant


def play_apart(
    game: BatchedGame, pair: Pair, sides: Sequence[Contestant], numbers: list[int], seed: int, check: Callable[[], None]
) -> Generator[GameLine, None, None]:
    ours, theirs = arenas = [Arena(game, [number - 1 for number in numbers], lambda _: [], seed=seed) for _ in sides]
    for arena, side in zip(arenas, sides, strict=True):
        side.begin(game)
        for _ in arena.play(side, side):
            check()
    for row, number in enumerate(numbers):
        returns = [float(arena.scores[row]) for arena in arenas]
        record = {"players": pair, "number": number, "player": 0, "score": returns[0] - returns[1], "returns": returns}
        record |= {"opening": "", "ending": "played to the end", "opponent": pair[1], "game": game.name}
        record |= {"actions": ours.moves[row], "opponent_actions": theirs.moves[row]}
        yield record | ({"seed": ours.seeds[row]} if game.has_chance else {})
