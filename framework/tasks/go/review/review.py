"""A reviewed game, and its figures as `--json` gives them."""

import math
from dataclasses import dataclass
from typing import Any

from forward_models.go import notation, results, scoring
from forward_models.go.board import Board
from forward_models.go.rules import POINT
from framework.tasks.go.player import GoPlayer
from framework.tasks.go.review.lessons import SIDES, WORST, lessons_of
from framework.tasks.go.review.opinions import Opinion, deeper_budget

FIGURES = ("place", "chance", "score", "black_wins", "points_lost", "chance_lost")


def set_terms(player: GoPlayer, game: Board, record: dict[str, Any]) -> None:
    """The komi and the rules under which the game is reviewed. The record's komi becomes what is to be shown."""
    player.require_size(game.size)
    game.scoring = player.rules or scoring.named(record["rules"]) or scoring.JAPANESE
    if player.komi is not None:
        game.komi, record["komi"] = player.komi, f"{player.komi:g}"
    elif math.isnan(results.komi(record["komi"])):
        print(f"The record's komi, {record['komi']!r}, cannot be read, so the review takes {game.komi:g}.")
        record["komi"] = f"{game.komi:g}, assumed"


def judge_of(player: GoPlayer) -> str:
    """What every form of a review says about who made it."""
    search = f"with {player.budget.simulations:,} simulations a move" if player.budget else "without search"
    if deeper := deeper_budget(player):
        text = f"Judged by {player.name} {search}, and each mistake again with {deeper.simulations:,}."
    else:
        text = f"Judged by {player.name}, which cannot search, and so names no mistakes."
    return text if player.is_katago else f"{text} A KataGo network judges better: give its file in place of this one."


def loss_text(loss: float, by: str) -> str:
    return f"{loss:.1f} points" if by == "points_lost" else f"{loss:.0%} of the chance of winning"


@dataclass
class Review:
    game: Board
    record: dict[str, Any]
    opinions: list[Opinion]
    by: str  # the key of the loss by which moves are compared
    judge: str

    def lessons(self, side: str) -> list[list[int]]:
        return lessons_of(self.game, self.opinions, SIDES[side], self.by)

    def worst(self) -> dict[str, list[list[int]]]:
        return {side: self.lessons(side)[:WORST] for side in SIDES}

    def name_of(self, point: int) -> str:
        return notation.vertex(point, self.game.size)

    def lesson_figures(self, lesson: list[int]) -> dict[str, Any]:
        ply, *others = lesson
        opinion = self.opinions[ply]
        return {
            "move": ply + 1,
            "played": self.name_of(self.game.moves[ply, POINT]),
            "better": self.name_of(opinion["better"][0]),
            self.by: opinion[self.by],
            "also_at": sorted(other + 1 for other in others),
        }

    def _move_figures(self, ply: int) -> dict[str, Any]:
        opinion = self.opinions[ply]
        return {
            "move": ply + 1,
            "side": next(side for side, colour in SIDES.items() if colour == opinion["mover"]),
            "played": self.name_of(self.game.moves[ply, POINT]),
            "best": self.name_of(opinion["best"]),
            **{name: opinion.get(name) for name in FIGURES},
            "mistake": "better" in opinion,
            "variation": [self.name_of(move) for move in opinion.get("better", ())],
        }

    def figures(self) -> dict[str, Any]:
        return {
            "moves": len(self.game.moves),
            "agreed": sum(opinion.get("place") == 1 for opinion in self.opinions),
            "worst": {side: list(map(self.lesson_figures, lessons)) for side, lessons in self.worst().items()},
            "by_move": list(map(self._move_figures, range(len(self.game.moves)))),
        }
