"""Sorts a game's mistakes into lessons: a point that a player goes on missing is one, and so is a ladder."""

from forward_models.go.board import Board
from forward_models.go.rules import BLACK, POINT, WHITE
from framework.tasks.go.review.opinions import Opinion

SIDES = {"black": BLACK, "white": WHITE}
WORST = 5  # lessons of each player


def _are_together(first: int, second: int, size: int) -> bool:
    if size * size in (first, second):
        return first == second
    return all(abs(one - other) <= 1 for one, other in zip(divmod(first, size), divmod(second, size), strict=True))


def lessons_of(game: Board, opinions: list[Opinion], colour: int, by: str) -> list[list[int]]:
    """Each is a list of the plies before its mistakes. The costliest comes first, in a lesson and among them."""
    lessons: list[list[int]] = []
    still_open: dict[int, list[int]] = {}  # by the point that was first missed, until somebody plays it
    latest = -1  # the ply of the last mistake
    lesson: list[int] = []
    for ply, played in enumerate(game.moves[:, POINT].tolist()):
        if opinions[ply]["mover"] == colour and "better" in opinions[ply]:
            runs_on = latest >= 0 and all("futile" in opinion for opinion in opinions[latest : ply + 1 : 2])
            if not runs_on:
                missed = opinions[ply]["better"][0]
                point = next((point for point in still_open if _are_together(point, missed, game.size)), missed)
                lesson = still_open.setdefault(point, [])
            if not lesson:
                lessons.append(lesson)
            lesson.append(latest := ply)
        still_open.pop(played, None)
    ordered = [sorted(lesson, key=lambda ply: -opinions[ply][by]) for lesson in lessons]
    return sorted(ordered, key=lambda lesson: -opinions[lesson[0]][by])
